"""Instance masks from a user's own detector, kept until the snapshots that they belong to arrive."""

from collections import deque

import cv2
import numpy as np

from spec_slam.core.errors import InputError
from spec_slam.core.geometry import Array
from spec_slam.core.snapshot import Snapshot
from spec_slam.core.trajectory import SAME_INSTANT_NS
from spec_slam.objects.sighting import Detection

_PER_CLASS, _KEPT = 1000, 600


class MaskShelf:
    def __init__(self, classes: str) -> None:
        """`classes` names class 1, 2 and so on, with commas between."""
        self._classes, self._masks = (
            [name.strip() for name in classes.split(",")],
            deque[tuple[int, Array]](maxlen=_KEPT),
        )

    def add(self, stamp_ns: int, labels: Array) -> None:
        """Each pixel is 1000 times its class plus its instance, as in Cityscapes; class 0 is nothing."""
        if (highest := int(labels.max()) // _PER_CLASS) > len(self._classes):
            raise InputError(f"an instance mask has class {highest}; objects.classes names {len(self._classes)}")
        self._masks.append((stamp_ns, cv2.imencode(".png", labels)[1]))

    def detections(self, snapshot: Snapshot) -> list[Detection] | None:
        """None if no mask has its stamp."""
        gap_ns, packed = min(
            ((abs(at_ns - snapshot.stamp_ns), each) for at_ns, each in list(self._masks)),
            key=lambda pair: pair[0],
            default=(np.inf, None),
        )
        if packed is None or gap_ns > SAME_INSTANT_NS:
            return None
        labels, rays = np.asarray(cv2.imdecode(packed, cv2.IMREAD_UNCHANGED)), snapshot.rays()
        real = snapshot.real_camera
        pixels = real.project(rays.reshape(-1, 3) @ snapshot.T_keyframe_camera[:3, :3].T).reshape(*rays.shape[:2], 2)
        x, y = cv2.split(
            np.nan_to_num((pixels + 0.5) * labels.shape[::-1] / (real.width, real.height) - 0.5, nan=-9).astype(
                np.float32
            )
        )
        labels, found = cv2.remap(labels, x, y, cv2.INTER_NEAREST), []
        for label in np.unique(labels[labels >= _PER_CLASS]).tolist():
            left, top, width, height = (2 * each for each in cv2.boundingRect((labels == label).view(np.uint8)))
            box_px = left, top, left + width, top + height
            found.append(Detection(self._classes[label // _PER_CLASS - 1], 1.0, box_px, labels == label))
        return found
