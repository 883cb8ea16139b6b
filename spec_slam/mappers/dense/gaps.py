"""Where a plane should be seen and is not: tells reflections and glare from real drops."""

import cv2
import numpy as np

from spec_slam.geometry.camera import Camera
from spec_slam.geometry.poses import Array
from spec_slam.mappers.dense.levels import tolerance_per_m

_RIM_M, _RIM_CLEARANCE_PX = 0.2, 4
_ENCLOSED, _MOST_RIM, _GLOSSY_SHARE = 0.7, 0.1, 0.3
_LEAST_REFUTING_PX, _REFUTED = 50, 0.3
_GRAZING_SINE, _DIMMED, _SEAMLESS = 0.3, 0.94, 0.05
_LEAST_SEAM_PX, _GLIMPSE_PX = 8, 8


def grown(pixels: Array, radius_px: int) -> Array:
    return cv2.dilate(pixels.astype(np.uint8), np.ones((2 * radius_px + 1,) * 2, np.uint8)) > 0


class Gaps:
    """Each gap is a connected patch of readings beneath the plane, and of missing ones."""

    def __init__(self, camera: Camera, rays: Array, read: Array, noise_per_m: float, plane: Array) -> None:
        """`read` is inverse depth, and so is `expected`."""
        self._camera, self._rays, self._read, self._noise_per_m, self._plane = camera, rays, read, noise_per_m, plane
        self.expected = rays @ plane.astype(np.float32)
        self.incidence = self.expected / np.float32(np.linalg.norm(plane))
        self.tolerance = tolerance = tolerance_per_m(plane, self.expected, noise_per_m)
        self.on_plane = (read > 0) & (self.expected > 0) & (np.abs(read - self.expected) < tolerance)
        self.beneath = (read > 0) & (read < self.expected - tolerance)
        self.above = (read > 0) & ~self.on_plane & ~self.beneath
        self._gaps = self.beneath | ((read == 0) & (self.expected > 0))
        self._count, self._labels = cv2.connectedComponents(self._gaps.view(np.uint8))
        self._nearest = cv2.dilate(self._labels.astype(np.float32), np.ones((3, 3), np.uint8)).astype(np.int32)
        self._border = (self._nearest > 0) & ~self._gaps
        self._rim = self.beneath & (self.expected < read * (1 + _RIM_M * np.linalg.norm(plane)))
        self._originals_m, self._originals_px, self._judged = self._mirrored()
        self._against = self._refuting_px()
        self._real = self._against > np.maximum(_LEAST_REFUTING_PX, _REFUTED * self._total(self._judged))

    def ghosts(self, glossy: Array, is_floor: bool) -> Array:
        """Readings beneath that are likely reflections. Much is really beneath a table, and little beneath a floor."""
        amid = self._total(self._border & self.on_plane) > (1 - _ENCLOSED) * self._total(self._border)
        suspect = (amid & ~self._real)[self._labels]
        return self.beneath & (glossy | suspect if is_floor else glossy & suspect)

    def glossy_patches(self, glossy: Array) -> Array:
        """Gaps that shine, have the plane around and beyond them, and lack the inner face that a drop would show."""
        around, border = self._border & self.on_plane, self._total(self._border)
        farthest, farthest_around = np.full((2, self._count), np.inf, np.float32)
        np.minimum.at(farthest, self._labels[self._gaps], self.expected[self._gaps])
        np.minimum.at(farthest_around, self._nearest[around], self.expected[around])
        enclosed = (self._total(around) > _ENCLOSED * border) & (farthest_around < farthest)
        shines = self._total(self._gaps & glossy) > _GLOSSY_SHARE * self._total(self._gaps)
        return (enclosed & shines & (self._total(self._rim) <= _MOST_RIM * border) & ~self._real)[self._labels]

    def sheen(self, grey: Array) -> Array:
        """Far away, a smooth floor mirrors the wall that it meets, and by depth alone that is a stairwell.

        But a reflection is dimmer than its original, and no edge in the image parts it from the floor that was read.
        """
        smooth = cv2.blur(grey.astype(np.float32), (3, 1)) + 10
        plain = cv2.morphologyEx(smooth, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) < _SEAMLESS * smooth
        count, pieces = cv2.connectedComponents((plain & self._gaps).view(np.uint8), connectivity=4)
        seam = self._gaps & ~grown(self._rim, 1) & grown(self.on_plane & plain, 1) & (pieces > 0)
        joined = (np.bincount(pieces[seam], minlength=count) >= _LEAST_SEAM_PX)[pieces]
        joined &= ~self.refuted()
        dimmed = self.twinned()
        dimmed[self._judged] &= grey[self._judged] < _DIMMED * grey[self._originals_px]
        dimmed = grown(cv2.blur(dimmed.astype(np.float32), (9, 3)) > 0.4, 2)
        return dimmed & grown(joined, 2) & (self.incidence < _GRAZING_SINE)

    def refuted(self) -> Array:
        """The gaps that show a glimpse of something that is no reflection, such as a drop's side."""
        return (self._against >= _GLIMPSE_PX)[self._labels]

    def drops(self) -> Array:
        """The gaps with an inner face at their far side. A reflection has one only under what stands there."""
        bare_rim = self._rim & ~grown(self.above, _RIM_CLEARANCE_PX) & ~self.twinned()
        bare_rim = cv2.erode(bare_rim.view(np.uint8), np.ones((2, 5), np.uint8)) > 0
        return self.refuted() | (self._total(bare_rim) >= _LEAST_REFUTING_PX)[self._labels]

    def twinned(self) -> Array:
        """Readings beneath the plane that have an original above it."""
        twinned, misfit = self._judged.copy(), np.abs(self._read[self._originals_px] - 1 / self._originals_m)
        twinned[self._judged] = misfit < 3 * self._noise_per_m + 0.05 / self._originals_m
        return twinned & ~self._real[self._labels]

    def _total(self, pixels: Array) -> Array:
        """For each gap, how many of these are in it or on its border."""
        return np.bincount(self._nearest[pixels], minlength=self._count)

    def _mirrored(self) -> tuple[Array, tuple[Array, Array], Array]:
        """What the readings beneath would be images of: the depth, the pixel, and for which that is in view."""
        points, plane = self._rays[self.beneath] / self._read[self.beneath, None], self._plane
        originals = points - 2 * np.outer(points @ plane - 1, plane / (plane @ plane))
        pixels, judged = self._camera.project(originals), self.beneath.copy()
        judged[self.beneath] = in_view = self._camera.contains(pixels)
        columns, rows = pixels[in_view].round().astype(int).T
        return originals[in_view, 2], (rows, columns), judged

    def _refuting_px(self) -> Array:
        """For each gap, the readings that are no reflections, as the camera sees through their originals' places."""
        # The nearest reading around, since a floor's ripple displaces its reflections.
        nearest = cv2.dilate(self._read, np.ones((15, 15), np.uint8))[self._originals_px]
        against = self._judged.copy()
        against[self._judged] = (nearest > 0) & (nearest < 0.9 / self._originals_m - 3 * self._noise_per_m)
        return self._total(against)
