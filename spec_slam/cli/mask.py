"""`spec-slam mask`"""

from argparse import Namespace

import cv2

from spec_slam.cli.settings import load_config
from spec_slam.errors import InputError, OutputError
from spec_slam.io.images import DEPTH, TUM_DEPTH_PER_M, check_depth_unit, in_metres, read_image
from spec_slam.io.output import writing_to
from spec_slam.uncertainty.network import UncertaintyNetwork


def execute(arguments: Namespace) -> int:
    out = arguments.out
    if out.suffix.lower() != ".png":
        raise OutputError(f"--out is {out}; expected a name that ends in .png")
    image = read_image(arguments.image, cv2.IMREAD_COLOR_RGB)  # upright, as viewers show it
    config, depth_m = load_config(arguments), None
    if path := arguments.depth:
        depth_m = in_metres(read_image(path, DEPTH), config.input.png_depth_per_m or TUM_DEPTH_PER_M, path)
        if depth_m.shape != image.shape[:2]:
            sizes = ("{1}x{0}".format(*each.shape) for each in (depth_m, image))
            raise InputError("the depth is {} and the image {}; expected depth that is aligned with it".format(*sizes))
        if not config.input.png_depth_per_m and path.suffix.lower() == ".png":
            check_depth_unit(depth_m[depth_m > 0], path)
    if out.exists() and any(out.samefile(each) for each in (arguments.image, path) if each):
        raise OutputError(f"--out is {out}, which is the image itself; choose another name")
    mask = UncertaintyNetwork(config.mask.weights).predict(image, depth_m)
    with writing_to(out.parent):
        out.write_bytes(cv2.imencode(".png", mask.image())[1].tobytes())
    return 0
