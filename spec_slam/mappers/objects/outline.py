"""From a detection's box to its object's pixels, by depth."""

from collections.abc import Sequence

import cv2
import numpy as np

from spec_slam.geometry.poses import Array
from spec_slam.mappers.objects.sighting import COLOURS, Detection, Outline, Readings

_RING, _RING_POINTS, _TRIES, _MOST_PLANES, _LEAST_SHARE = 0.25, 600, 80, 5, 0.07
_FLATNESS = 0.006  # of the depth
_BOARD_M, _LEAST_NOISE_PER_M = 0.08, 0.001
_BOX_SLACK, _LEAST_ODDS = 0.03, 0.45


def outline_of(detection: Detection, others: Sequence[Detection], readings: Readings) -> Outline:
    inverse, box = readings.inverse_depth_per_m, _box(detection, readings.inverse_depth_per_m.shape, 0.0)
    ring, read = _box(detection, inverse.shape, _RING) & ~box, inverse > 0
    planes, noise_per_m = ([], readings.noise_per_m) if readings.is_sparse else _planes(ring, readings)
    if detection.mask is not None:
        inside, hidden = readings.mask_of(detection), np.zeros_like(read)
        for other in (each for each in others if each.mask is not None and each is not detection):
            hidden |= readings.mask_of(other) & ~read  # with no reading, the other may well be in front
        outside = ~(inside | hidden)
        for plane in (each for each in planes if _is_passed_by(each, inside, readings)):
            inside &= ~_lies_on(plane, readings.rays, inverse, readings.noise_per_m)
        return Outline(inside & ~_strays(inside, readings), outside, planes, noise_per_m)
    surroundings = np.zeros_like(box)
    for plane in planes:
        surroundings[box] |= _belongs_to(plane, readings.rays[box], inverse[box], readings.noise_per_m)
    candidates = box & ~surroundings & (_colour_odds(box, ring, readings) > _LEAST_ODDS)
    for other in others:
        covered = _box(other, inverse.shape, 0.0)
        if covered.sum() < 0.5 * box.sum():  # what a smaller thing's box covers is probably that thing
            candidates &= ~covered
    body = _at_its_depth(candidates & read, box, readings)
    inside = candidates & body
    # Where most of it has depth, the holes are more likely something else.
    if not readings.is_sparse and (blank := _blank_parts(candidates & ~read)).sum() > inside.sum():
        inside |= blank
    outside = ~_box(detection, inverse.shape, _BOX_SLACK) | (read & (surroundings | ~body))
    return Outline(inside, outside, planes, noise_per_m)


def _is_passed_by(plane: Array, inside: Array, readings: Readings) -> bool:
    """It lies behind the object, as the floor does. A mask often takes in the floor between a chair's legs."""
    read = inside & (readings.inverse_depth_per_m > 0)
    nearness = readings.inverse_depth_per_m[read] - readings.rays[read] @ plane
    return bool(
        read.any()
        and (nearness > 3 * readings.noise_per_m).mean() > 0.3 > 6 * (nearness < -5 * readings.noise_per_m).mean()
    )


def _colour_odds(box: Array, ring: Array, readings: Readings) -> Array:
    """How much commoner each pixel's colour is in the box than around it."""
    within, around = (
        np.bincount(readings.colours[pixels], minlength=COLOURS) / (pixels.sum() + 1) for pixels in (box, ring)
    )
    odds = np.zeros(box.shape, np.float32)
    odds[box] = (within / (within + around + 1e-9))[readings.colours[box]]
    return cv2.blur(odds, (3, 3))


def _blank_parts(holes: Array) -> Array:
    """Steel and black cloth give no depth. Neither does a thin band along any edge, which is left out."""
    return cv2.morphologyEx(holes.view(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5), np.uint8)) > 0


def _box(detection: Detection, shape: tuple[int, ...], margin: float) -> Array:
    low, high = np.reshape(detection.box_px, (2, 2)) / 2
    widening = margin * (high - low) + 12 * margin
    (left, top), (right, bottom) = np.maximum([low - widening, high + widening], 0).round().astype(int)
    box = np.zeros(shape, bool)
    box[top:bottom, left:right] = True
    return box


def _lies_on(plane: Array, rays: Array, inverse: Array, noise_per_m: float) -> Array:
    return np.abs(rays @ plane.astype(np.float32) - inverse) < 1.5 * noise_per_m + _FLATNESS * inverse


def _belongs_to(plane: Array, rays: Array, inverse: Array, noise_per_m: float) -> Array:
    """A table's edge goes with its top."""
    sunk_m = (rays @ plane / np.maximum(inverse, 1e-6) - 1) / np.linalg.norm(plane)
    return _lies_on(plane, rays, inverse, noise_per_m) | ((sunk_m > 0) & (sunk_m < _BOARD_M))


def _planes(ring: Array, readings: Readings) -> tuple[list[Array], float]:
    """The floor, walls or a table: what carries on outside the box is not the object. Also their noise."""
    rng, planes, pixels = np.random.default_rng(0), list[Array](), ring & (readings.inverse_depth_per_m > 0)
    step = pixels.sum() // _RING_POINTS + 1
    rays, inverse = readings.rays[pixels][::step].astype(float), readings.inverse_depth_per_m[pixels][::step]
    least, errors = max(_LEAST_SHARE * len(rays), 20), []
    while len(planes) < _MOST_PLANES and len(rays) > least:
        triples = rng.integers(len(rays), size=(_TRIES, 3))
        guesses = (np.linalg.pinv(rays[triples]) @ inverse[triples, None])[..., 0]  # some lie in a line
        inliers = _lies_on(guesses.T, rays, inverse[:, None], readings.noise_per_m / 2)
        on_it = inliers[:, inliers.sum(0).argmax()]
        if on_it.sum() < least:
            break
        planes.append(np.linalg.lstsq(rays[on_it], inverse[on_it], rcond=None)[0])
        left = ~(on_it | _lies_on(planes[-1], rays, inverse, readings.noise_per_m))
        errors.append((rays @ planes[-1] - inverse)[~left])
        rays, inverse = rays[left], inverse[left]
    if not planes:
        return [], readings.noise_per_m
    return planes, max(1.2 * float(np.concatenate(errors).std()), _LEAST_NOISE_PER_M)


def _at_its_depth(candidates: Array, box: Array, readings: Readings) -> Array:
    """The pixels at about the depth that is commonest among the candidates, towards the middle of the box."""
    rows, columns = np.nonzero(candidates)
    if not len(rows):
        return candidates
    left, top, width, height = cv2.boundingRect(box.view(np.uint8))
    centrality = np.exp(-8 * (((columns - left) / width - 0.5) ** 2 + ((rows - top) / height - 0.5) ** 2))
    logs, reach = -np.log(readings.inverse_depth_per_m[candidates]), min(max(width, height) / readings.focal_px, 1.0)
    bins = ((logs - logs.min()) / (0.1 * reach + 0.005)).astype(int)
    votes = np.bincount(bins, centrality)
    smooth = np.convolve(np.pad(votes, 2), [1, 2, 3, 2, 1], "valid")
    # The nearer depth wins a tie, since the background shows through objects such as chairs.
    peak = int(np.argmax(smooth > 0.6 * smooth.max()))
    peak += int(smooth[peak : peak + 4].argmax())
    gaps = np.flatnonzero(np.convolve(np.pad(votes, 1), [1, 1, 1], "valid") < 0.02 * smooth[peak] / 3)
    first, last = gaps[gaps < peak].max(initial=peak - 8), gaps[gaps > peak].min(initial=peak + 8)
    near, far = np.exp(-logs.min() - (0.1 * reach + 0.005) * np.array([first, last + 1]))
    return (readings.inverse_depth_per_m <= near * 1.0001) & (readings.inverse_depth_per_m > far)


def _strays(inside: Array, readings: Readings) -> Array:
    """A given mask's edge spills onto the background, and a mirror shows what is far away. Their depth is dropped."""
    read = inside & (readings.inverse_depth_per_m > 0)
    strays = read & ~_at_its_depth(read, inside, readings)
    return strays & (cv2.erode(inside.view(np.uint8), np.ones((5, 5), np.uint8)) == 0)
