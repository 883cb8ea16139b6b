"""Instance masks from a user's own detector, kept until the snapshots that they belong to arrive."""

from collections import deque

import cv2
import numpy as np

from spec_slam.errors import InputError
from spec_slam.geometry.poses import Array
from spec_slam.mappers.objects.sighting import Detection
from spec_slam.types.snapshot import Snapshot
from spec_slam.types.trajectory import SAME_INSTANT_NS

_PER_CLASS, _KEPT = 1000, 600


class MaskBuffer:
    def __init__(self, classes: str) -> None:
        """`classes` names class 1, 2 and so on, with commas between."""
        self._classes = [name.strip() for name in classes.split(",")]
        self._masks = deque[tuple[int, Array]](maxlen=_KEPT)

    def add(self, stamp_ns: int, labels: Array) -> None:
        """Each pixel is 1000 times its class plus its instance, as in Cityscapes; class 0 is nothing."""
        if (highest := int(labels.max()) // _PER_CLASS) > len(self._classes):
            raise InputError(f"an instance mask has class {highest}; objects.classes names {len(self._classes)}")
        self._masks.append((stamp_ns, cv2.imencode(".png", labels)[1]))

    def detections(self, snapshot: Snapshot) -> list[Detection] | None:
        """None if no mask has its stamp."""
        # Of a copy, since another thread adds to them.
        nearest = min(list(self._masks), key=lambda mask: abs(mask[0] - snapshot.stamp_ns), default=None)
        if nearest is None or abs(nearest[0] - snapshot.stamp_ns) > SAME_INSTANT_NS:
            return None
        labels, found = _as_in_snapshot(np.asarray(cv2.imdecode(nearest[1], cv2.IMREAD_UNCHANGED)), snapshot), []
        for label in np.unique(labels[labels >= _PER_CLASS]).tolist():
            left, top, width, height = (2 * each for each in cv2.boundingRect((labels == label).view(np.uint8)))
            box_px = left, top, left + width, top + height
            found.append(Detection(self._classes[label // _PER_CLASS - 1], 1.0, box_px, labels == label))
        return found


def _as_in_snapshot(labels: Array, snapshot: Snapshot) -> Array:
    """A mask is of the real camera's image, at any size. A snapshot has a camera of its own."""
    rays, real = snapshot.rays(), snapshot.real_camera
    pixels = real.project(rays.reshape(-1, 3) @ snapshot.T_keyframe_camera[:3, :3].T).reshape(*rays.shape[:2], 2)
    pixels = (pixels + 0.5) * labels.shape[::-1] / (real.width, real.height) - 0.5
    x, y = cv2.split(np.nan_to_num(pixels, nan=-9).astype(np.float32))
    return cv2.remap(labels, x, y, cv2.INTER_NEAREST)
