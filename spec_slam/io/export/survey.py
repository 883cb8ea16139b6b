"""Posed pictures for Gaussian splatting and other photogrammetry, in COLMAP's and nerfstudio's layouts.

Both put a pixel's centre at +0.5, and ignore what is black in a mask.
"""

import json
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np

from spec_slam.geometry.poses import invert, quaternion_xyzw, transform
from spec_slam.io.export.ply import write_ply
from spec_slam.types.mesh import Mesh
from spec_slam.types.survey import PosedPictures

FILES = "images", "masks", "sparse", "transforms.json", "points.ply"
_T_OPTICAL_OPENGL = np.diag([1.0, -1, -1, 1])


def write_cloud(survey: PosedPictures, folder: Path) -> None:
    write_ply(Mesh(survey.points_m, rgb=survey.rgb), folder / "points.ply")


def write_nerfstudio(survey: PosedPictures, folder: Path) -> None:
    frames = [
        {
            "file_path": f"images/{name}",
            "mask_path": f"masks/{name}.png",
            "transform_matrix": (picture.T_map_camera @ _T_OPTICAL_OPENGL).tolist(),
            **dict(zip(("w", "h", "fl_x", "fl_y", "cx", "cy"), _intrinsics(survey, at), strict=True)),
        }
        for at, (name, picture) in enumerate(zip(_write_pictures(survey, folder), survey.pictures, strict=True))
    ]
    write_cloud(survey, folder)
    # Many readers know only the intrinsics that all frames share.
    shared = {key: frames[0][key] for key in ("w", "h", "fl_x", "fl_y", "cx", "cy")}
    document = {"camera_model": "OPENCV", **shared, "ply_file_path": "points.ply", "frames": frames}
    (folder / "transforms.json").write_text(json.dumps(document, indent=1))


def write_colmap(survey: PosedPictures, folder: Path) -> None:
    cameras, images = dict[tuple[float, ...], int](), []
    tracks, errors_px = defaultdict[int, list[int]](list), defaultdict[int, list[float]](list)
    for at, (name, picture) in enumerate(zip(_write_pictures(survey, folder), survey.pictures, strict=True)):
        camera_id, pose = cameras.setdefault(_intrinsics(survey, at), len(cameras) + 1), invert(picture.T_map_camera)
        x, y, z, w = quaternion_xyzw(pose)
        seen = [
            (*(pixel + 0.5).round(3), point + 1) for pixel, point in zip(picture.pixels, picture.points, strict=True)
        ]
        images += [(at + 1, w, x, y, z, *pose[:3, 3], camera_id, name), sum(seen, ())]
        misses = picture.camera.project(transform(pose, survey.points_m[picture.points])) - picture.pixels
        for slot, (point, miss_px) in enumerate(zip(picture.points, np.nan_to_num(np.hypot(*misses.T)), strict=True)):
            tracks[point] += at + 1, slot
            errors_px[point].append(miss_px)
    points = [
        (at + 1, *survey.points_m[at], *survey.rgb[at], np.mean(errors_px[at]), *tracks[at]) for at in sorted(tracks)
    ]
    (model := folder / "sparse/0").mkdir(parents=True)
    tables = {
        "cameras": [(number, "PINHOLE", *each) for each, number in cameras.items()],
        "images": images,
        "points3D": points,
    }
    for name, rows in tables.items():
        (model / f"{name}.txt").write_text("".join(" ".join(map(str, row)) + "\n" for row in rows))


def _intrinsics(survey: PosedPictures, at: int) -> tuple[float, ...]:
    camera = survey.pictures[at].camera
    return camera.width, camera.height, camera.fx, camera.fy, camera.cx + 0.5, camera.cy + 0.5


def _write_pictures(survey: PosedPictures, folder: Path) -> list[str]:
    """Each is named by its stamp, after its number."""
    names = [f"{at:05}_{picture.snapshot.stamp_ns}.jpg" for at, picture in enumerate(survey.pictures)]
    for kind in ("images", "masks"):
        (folder / kind).mkdir()
    for name, picture in zip(names, survey.pictures, strict=True):
        glare = picture.is_glare.repeat(2, 0).repeat(2, 1)
        (folder / "images" / name).write_bytes(picture.snapshot.colour_jpeg.tobytes())
        (folder / "masks" / f"{name}.png").write_bytes(cv2.imencode(".png", np.uint8(255) * ~glare)[1].tobytes())
    return names
