"""Wilson's RVL depth coding, as `compressedDepth` uses it: runs of zeros, and differences in 3-bit groups."""

import struct

import numpy as np

from spec_slam.errors import DamagedImageError
from spec_slam.geometry.camera import MAX_SIDE_PX
from spec_slam.geometry.poses import Array
from spec_slam.runtime.jit import allocating_kernel, kernel

_SIZE = struct.Struct("<II")


def decode_rvl(data: Array, name: object) -> Array:
    width, height = _SIZE.unpack_from(data.data) if len(data) >= _SIZE.size else (0, 0)
    if min(width, height) > 0 and max(width, height) <= MAX_SIDE_PX:
        pixels, words = np.zeros(width * height, np.uint16), data[_SIZE.size : len(data) // 4 * 4].copy().view("<u4")
        if _fill(words, pixels):
            return pixels.reshape(height, width)
    raise DamagedImageError(f"{name} is not valid RVL")


@kernel
def _number(words: Array, at: int) -> tuple[int, int]:
    """The number that starts at this nibble, or -1, and where the next one starts."""
    value = 0
    for shift in range(0, 30, 3):
        if at >= 8 * len(words):
            break
        nibble = int(np.int64(words[at // 8])) >> (28 - 4 * (at % 8))
        value, at = value | (nibble & 7) << shift, at + 1
        if not nibble & 8:
            return value, at
    return -1, at


@allocating_kernel
def _fill(words: Array, pixels: Array) -> bool:
    at = filled = value = 0
    while filled < len(pixels):
        zeros, at = _number(words, at)
        readings, at = _number(words, at)
        if min(zeros, readings) < 0 or filled + zeros + readings > len(pixels):
            return False
        for pixel in range(filled + zeros, filled + zeros + readings):
            folded, at = _number(words, at)
            if folded < 0:
                return False
            value += -(folded + 1) // 2 if folded % 2 else folded // 2
            pixels[pixel] = value
        filled += zeros + readings
    return True
