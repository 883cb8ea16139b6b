"""Shape from changing light: python benchmarks/normals.py diligent FOLDER... | rendered"""

import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "test/support"))

import numpy as np
from scipy.io import loadmat

from commands import spec_slam
from spec_slam.photometric.lambert import unit
from spec_slam.photometric.relief import fused_depth_m, inflated_px, normals_of_heights
from spec_slam.photometric.solve import by_harmonics, solve
from studio import lump


def diligent(*folders):
    for folder in map(Path, folders):
        truth = loadmat(folder / "Normal_gt.mat")["Normal_gt"]
        for flags in ([], ["--uncalibrated"]):
            with tempfile.TemporaryDirectory() as out:
                began_s = time.monotonic()
                spec_slam("normals", folder, "--out", out, *flags)
                seconds, normals = time.monotonic() - began_s, np.load(f"{out}/normals.npy")
            errors_deg = np.degrees(np.arccos((normals * truth).sum(2).clip(-1, 1)))[normals.any(2)]
            print(f"{folder.name} {' '.join(flags)}: {errors_deg.mean():.2f} degrees in {seconds:.1f} s", flush=True)


def rendered(first_seed="100"):
    rows = []
    for seed in range(int(first_seed), int(first_seed) + 8):
        shape, plain, rng = lump(seed, 192), lump(seed, 192, patterned=False), np.random.default_rng(seed)
        images, balloon, row = shape.under_any_light(20, seed), normals_of_heights(inflated_px(shape.mask)), {}
        for name, known in (
            ("depth", {"depth_m": shape.sensed_depth_m(rng), "camera": shape.camera}),
            ("no depth", {}),
        ):
            for order in (4, 9):
                normals = unit(by_harmonics(shape.stills(images, **known), order))
                row[f"{order} harmonics, {name}, degrees"] = shape.errors_deg(normals).mean()
        light = unit(np.append(rng.uniform(-0.5, 0.5, 2), 1))
        single = solve(plain.stills([plain.shot(light, 0.05, rng)], lights=light[None])).normals
        row["one image, % within 10 degrees"] = 100 * (plain.errors_deg(single) < 10).mean()
        row["its outline alone, %"] = 100 * (plain.errors_deg(balloon[shape.mask]) < 10).mean()
        (images, lights), normals = shape.under_lamps(12, 0.05, seed), np.zeros_like(shape.normals)
        normals[shape.mask] = solve(shape.stills(images, lights=lights)).normals
        sensed_m = shape.sensed_depth_m(rng, glare=shape.normals[..., 2] > 0.95)
        fused_m, sound = (
            fused_depth_m(normals, shape.mask, sensed_m, shape.camera),
            shape.mask & (shape.normals[..., 2] <= 0.95),
        )
        row["sensor, mm, outside glare"] = 1e3 * np.abs(sensed_m - shape.depth_m)[sound].mean()
        row["fused, mm, everywhere"] = 1e3 * np.abs(fused_m - shape.depth_m)[shape.mask].mean()
        row["holes before, %"], row["after, %"] = (100 * (each[shape.mask] == 0).mean() for each in (sensed_m, fused_m))
        rows.append(row)
    for name in rows[0]:
        figures = [row[name] for row in rows]
        print(f"{name}: {np.mean(figures):.2f} ({min(figures):.2f} to {max(figures):.2f})")


if __name__ == "__main__":
    {"diligent": diligent, "rendered": rendered}[sys.argv[1]](*sys.argv[2:])
