"""Real sequences, stored with each folder of images as one video: NAME.mkv, and NAME.frames.json with the names."""

import json
import shutil

import av
import cv2
import numpy as np


def unpacked(source, target, count):
    """The first `count` images of each stream. The lists are cut to match."""
    shutil.copytree(source, target, ignore=shutil.ignore_patterns("*.mkv", "*.json"), copy_function=shutil.copyfile)
    left_out = set()
    for video in source.rglob("*.mkv"):
        index = json.loads(video.with_suffix(".frames.json").read_text())
        (folder := target / video.relative_to(source).with_suffix("")).mkdir()
        left_out.update(index["names"][count:])
        with av.open(video) as container:
            for name, frame in zip(index["names"][:count], container.decode(video=0), strict=False):
                pixels = frame.to_ndarray(format=index["format"])
                pixels = np.uint16(index["levels"])[pixels] if "levels" in index else pixels
                cv2.imwrite(str(folder / name), pixels, [cv2.IMWRITE_PNG_COMPRESSION, 0])
    for listing in (*target.glob("*.txt"), *target.glob("mav0/cam*/data.csv")):
        lines = listing.read_text().splitlines()
        kept = [line for line in lines if line.replace(",", "/").split("/")[-1] not in left_out]
        listing.write_text("\n".join(kept) + "\n")
    return target
