"""`spec-slam demo`"""

from argparse import Namespace
from collections.abc import Iterator

import cv2
import numpy as np

from spec_slam.cli.run import track_all
from spec_slam.config import Config
from spec_slam.geometry.poses import Array
from spec_slam.io.output import check_writable, writing_to
from spec_slam.mappers.reconstruction import Reconstruction
from spec_slam.report.floor_plan import floor_plan
from spec_slam.session.slam import Slam
from spec_slam.simulation.arcade import arcade_recording
from spec_slam.types.frame import Frame
from spec_slam.types.segments import GLASS, MIRROR
from spec_slam.types.snapshot import jpeg

_PICTURED, _SIDE_PX = (28, 55), 640


def execute(arguments: Namespace) -> int:
    check_writable(arguments.out)
    print("A simulated robot passes shop windows and a mirror. The first start compiles, which takes a minute.")
    recording, views = arcade_recording(), list[Array]()
    truth, config = recording.truth(), Config().updated({"dense.enabled": True, "dense.mesh": False})

    def rendered() -> Iterator[Frame]:
        for number, frame in enumerate(recording.frames()):
            if number in _PICTURED:
                views.append(cv2.resize(frame.image, (_SIDE_PX, _SIDE_PX * 9 // 16), interpolation=cv2.INTER_CUBIC))
            yield frame

    with Slam(config, arguments.out) as slam:
        track_all(slam, rendered(), recording.frame_count, recording.name)
        results = slam.finish(truth, input=recording.name)
    naive = Reconstruction.of(config.updated({"dense.reflectors": False}), results.contents)
    path, found = results.trajectory, results.model.reflectors
    print(f"Error: {100 * path.error_m(truth):.2f} cm, with {len(path)} of {len(truth)} frames tracked")
    print("Panes found: {}. Mirrors found: {}.".format(*((found["kind"] == kind).sum() for kind in (GLASS, MIRROR))))

    corners_m = np.vstack([each.grids[0].corners_m() for each in (naive, results.model)])
    plans = [
        _captioned(floor_plan(each.grids[0].covering(corners_m), each.reflectors, path.poses[:, :3, 3], _SIDE_PX), text)
        for each, text in (
            (naive, "As the depth camera has it"),
            (results.model, "With glass (blue) and mirrors (pink)"),
        )
    ]
    with writing_to(arguments.out):
        truth.write(arguments.out / "demo_truth.txt")
        (arguments.out / "demo.jpg").write_bytes(jpeg(np.vstack([np.hstack(views), np.hstack(plans)])).tobytes())
    print(f"Results are in {arguments.out}; start with demo.jpg and report.html")
    return 0


def _captioned(picture: Array, text: str) -> Array:
    picture = np.pad(picture, ((44, 8), (0, _SIDE_PX - picture.shape[1]), (0, 0)), constant_values=205)
    return cv2.putText(picture, text, (12, 30), cv2.FONT_HERSHEY_SIMPLEX, 0.7, (20, 20, 20), 1, cv2.LINE_AA)
