"""Surface pictures: drawn from a seed, or cut from photographs, and packed with their mip levels."""

from collections.abc import Sequence

import cv2
import numpy as np

from spec_slam.geometry.poses import Array

SIDE_PX, MIP_LEVELS = 512, 8
GAMMA = 2.2


def clouds(rng: np.random.Generator, persistence: float = 0.7) -> Array:
    """Fractal noise with zero mean and unit deviation."""
    total = np.zeros((2, 2), np.float32)
    for octave in range(2, 10):
        total = cv2.pyrUp(total) + persistence**octave * rng.standard_normal((2**octave, 2**octave), np.float32)
    return np.asarray((total - total.mean()) / total.std())


def colour(rng: np.random.Generator) -> Array:
    grey = rng.uniform(0.15, 0.95)
    return np.clip(grey + 0.4 * rng.random() ** 3 * rng.standard_normal(3), 0.05, 0.98).astype(np.float32)


def stone(rng: np.random.Generator) -> Array:
    grain = clouds(rng, rng.uniform(0.6, 0.95))
    veins = np.exp(-np.abs(clouds(rng, 0.55)) * rng.uniform(6, 20))
    shade = 1 + rng.uniform(0.02, 0.16) * grain - rng.uniform(0, 0.35) * veins
    return np.asarray(colour(rng) * shade[..., None], np.float32)


def tiles(rng: np.random.Generator) -> Array:
    rows, columns = rng.choice([2, 4, 8, 16], 2)
    tint = 1 + rng.uniform(0, 0.15) * rng.standard_normal((rows, columns, 1), np.float32)
    picture = stone(rng) * tint.repeat(SIDE_PX // rows, 0).repeat(SIDE_PX // columns, 1)
    grout = colour(rng)
    for line in range(rng.integers(1, 5)):
        picture[line :: SIDE_PX // rows] = picture[:, line :: SIDE_PX // columns] = grout
    return np.asarray(picture)


def poster(rng: np.random.Generator) -> Array:
    """Blocks, discs, lines and lettering, on white paper or a coloured ground."""
    ground = np.full((SIDE_PX, SIDE_PX, 3), 0.95) if rng.random() < 0.35 else stone(rng)
    picture = (255 * np.clip(ground, 0, 1)).astype(np.uint8)
    for _ in range(rng.integers(15, 120)):
        ink = (255 * colour(rng)).tolist()
        start = rng.integers(0, SIDE_PX, 2)
        end = start + (rng.standard_normal(2) * rng.uniform(8, 70)).astype(int)
        match rng.integers(5):
            case 0 | 1:
                cv2.rectangle(picture, start.tolist(), end.tolist(), ink, -1)
            case 2:
                cv2.circle(picture, start.tolist(), int(rng.integers(3, 30)), ink, -1, cv2.LINE_AA)
            case 3:
                cv2.line(picture, start.tolist(), end.tolist(), ink, int(rng.integers(1, 7)), cv2.LINE_AA)
            case _:
                word = bytes(rng.integers(65, 91, 6).tolist()).decode()
                cv2.putText(picture, word, start.tolist(), cv2.FONT_HERSHEY_SIMPLEX, rng.uniform(0.6, 2), ink, 2)
    return picture.astype(np.float32) / 255


def leaves(rng: np.random.Generator) -> Array:
    """Overlapping blots of every size, which have the statistics of clutter; sometimes against a bright sky."""
    sky = rng.uniform(0.75, 1.1) + 0.1 * np.tanh(2 * clouds(rng, 0.6))[..., None] * [1.6, 1, 0.2]
    picture = (255 * np.clip(sky if rng.random() < 0.6 else stone(rng), 0, 1)).astype(np.uint8)
    crowns, palette = clouds(rng, 0.55) + rng.uniform(-0.3, 1.5), [colour(rng) for _ in range(rng.integers(1, 9))]
    smallest_px, shade = rng.uniform(1.5, 7), rng.uniform(0.5, 1)
    for x, y, angle in rng.integers(SIDE_PX, size=(int(25000 / smallest_px**1.5), 3)).tolist():
        if crowns[y, x] > 0:
            axes = np.minimum(smallest_px * rng.uniform(0.4, 1.8, 2) / rng.random() ** 0.45, 70).astype(int) + 1
            ink = 255 * palette[rng.integers(len(palette))] * shade * rng.uniform(0.3, 1.2)
            cv2.ellipse(picture, (x, y), axes.tolist(), angle, 0, 360, ink.tolist(), -1, cv2.LINE_AA)
    return picture.astype(np.float32) / 255


def cutting(photograph: Array, rng: np.random.Generator) -> Array:
    side = int(min(photograph.shape[:2]) * rng.uniform(0.35, 1))
    top, left = (rng.integers(size - side + 1) for size in photograph.shape[:2])
    square = cv2.resize(
        photograph[top : top + side, left : left + side], (SIDE_PX, SIDE_PX), None, 0, 0, cv2.INTER_AREA
    )
    return np.asarray(square * (0.6 / max(square.mean(), 1e-3)) ** rng.uniform(0.3, 1), np.float32)


def make_atlas(rng: np.random.Generator, count: int, photographs: Sequence[Array] = ()) -> Array:
    """Linear RGB as (texture, texel, 3); a texture's mip levels follow one another, largest first.

    Even textures are busy and odd ones are calm. `photographs` are gamma-encoded RGB from 0 to 1.
    """
    atlas = []
    for index in range(count):
        if photographs and rng.random() < 0.45:
            picture = cutting(photographs[int(rng.integers(len(photographs)))], rng)
        else:
            picture = (poster, stone, poster, tiles, leaves, stone)[index % 6](rng)
        levels = [np.clip(picture, 0.02, 1) ** GAMMA]
        for _ in range(MIP_LEVELS - 1):
            levels.append(cv2.resize(levels[-1], None, None, 0.5, 0.5, cv2.INTER_AREA))
        atlas.append(np.concatenate([level.reshape(-1, 3) for level in levels]))
    return np.array(atlas, np.float32)
