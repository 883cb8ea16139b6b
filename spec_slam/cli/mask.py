"""`spec-slam mask`"""

from argparse import Namespace

import cv2

from spec_slam.cli.settings import load_config
from spec_slam.errors import OutputError
from spec_slam.io.images import read_image
from spec_slam.io.output import writing_to
from spec_slam.uncertainty.network import UncertaintyNetwork


def execute(arguments: Namespace) -> int:
    out = arguments.out
    if out.suffix.lower() != ".png":
        raise OutputError(f"--out is {out}; expected a name that ends in .png")
    image = read_image(arguments.image, cv2.IMREAD_COLOR_RGB)  # upright, as viewers show it
    if out.exists() and out.samefile(arguments.image):
        raise OutputError(f"--out is {out}, which is the image itself; choose another name")
    mask = UncertaintyNetwork(load_config(arguments).mask.weights).predict(image)
    with writing_to(out.parent):
        out.write_bytes(cv2.imencode(".png", mask.image())[1].tobytes())
    return 0
