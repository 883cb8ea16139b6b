"""`spec-slam normals`"""

import json
from argparse import Namespace
from pathlib import Path

import cv2
import numpy as np

from spec_slam.cli.settings import load_config
from spec_slam.errors import InputError
from spec_slam.geometry.poses import Array
from spec_slam.io.datasets.stills import Companions, read_stills
from spec_slam.io.export.ply import write_ply
from spec_slam.io.output import claim, matching, set_aside, writing_to
from spec_slam.photometric.relief import fused_depth_m, heights_px
from spec_slam.photometric.solve import Surface, solve
from spec_slam.types.materials import FINISH_RGB
from spec_slam.types.mesh import Mesh
from spec_slam.types.stills import Stills

_FILES = ("normals.npy", "albedo.npy", "finish.npy", "depth.npy", "normals.png", "normals.json", "mesh.ply")


def execute(arguments: Namespace) -> int:
    if arguments.uncalibrated and arguments.lights:
        raise InputError("--uncalibrated finds the lights itself; leave out either that or --lights")
    given = Companions(arguments.lights, arguments.mask, arguments.depth)
    stills = read_stills(
        arguments.input, load_config(arguments).input, given, not arguments.uncalibrated, arguments.linear
    )
    if stills.depth_m is not None and not stills.depth_m[stills.mask].any():
        raise InputError("the depth image has no readings on the object; leave it out")
    with claim(arguments.out):
        surface = solve(stills, arguments.uncalibrated)
        _save(stills, surface, arguments.out)
    print(f"Solved {len(stills.images)} images by {surface.method}.")
    if surface.ambiguity:
        print(f"Ambiguous: {surface.ambiguity}.")
    print(f"Results are in {arguments.out}; start with normals.png")
    return 0


def _save(stills: Stills, surface: Surface, folder: Path) -> None:
    def image(rows: Array) -> Array:
        whole = np.zeros((*stills.mask.shape, *rows.shape[1:]), rows.dtype)
        whole[stills.mask] = rows
        return whole

    albedo = surface.albedo[:, None] * stills.tint[stills.mask]
    arrays = {
        "normals": image(surface.normals.astype("f4")),
        "albedo": image(albedo.astype("f4")),
        "finish": image(surface.finishes),
    }
    rgb = (255 * np.minimum(albedo / (np.quantile(albedo, 0.99) + 1e-9), 1) ** (1 / 2.2)).astype(np.uint8)
    panels = (127.5 * (1 + surface.normals)).astype(np.uint8), rgb, FINISH_RGB[surface.finishes]
    if stills.depth_m is not None and stills.camera:
        arrays["depth"] = fused_depth_m(arrays["normals"], stills.mask, stills.depth_m, stills.camera)
        points = stills.camera.pixel_rays() * arrays["depth"][..., None] * [1, -1, -1]
    else:
        rows, columns = np.indices(stills.mask.shape)
        points = np.dstack([columns, -rows, heights_px(arrays["normals"], stills.mask)])
    facts = {"method": surface.method, "images": len(stills.images), "ambiguity": surface.ambiguity or None}
    facts |= {
        "mesh_unit": "m" if "depth" in arrays else "pixel",
        "lights": None if surface.lights is None else surface.lights.tolist(),
    }
    with writing_to(folder):
        set_aside(folder, matching(folder, _FILES))
        for name, array in arrays.items():
            np.save(folder / f"{name}.npy", array)
        (folder / "normals.png").write_bytes(
            cv2.imencode(".png", np.hstack([image(each) for each in panels])[..., ::-1])[1].tobytes()
        )
        (folder / "normals.json").write_text(json.dumps(facts, indent=2) + "\n")
        write_ply(Mesh(points[stills.mask], _faces(stills.mask), rgb, surface.finishes), folder / "mesh.ply")


def _faces(mask: Array) -> Array:
    numbers = np.where(mask, mask.cumsum().reshape(mask.shape) - 1, -1)
    a, b, c, d = numbers[:-1, :-1], numbers[1:, :-1], numbers[1:, 1:], numbers[:-1, 1:]
    faces = np.stack([a, b, c, a, c, d], axis=2).reshape(-1, 3)
    return faces[(faces >= 0).all(1)]
