"""`spec-slam demo`"""

from argparse import Namespace
from collections.abc import Iterator

import numpy as np

from spec_slam.cli.run import track_all
from spec_slam.config import Config
from spec_slam.geometry.poses import Array
from spec_slam.io.output import check_writable, writing_to
from spec_slam.mappers.dense.depth import cleaned_depth_m
from spec_slam.report.cutaway import cutaway
from spec_slam.session.slam import Slam
from spec_slam.simulation.recording import demo_recording
from spec_slam.types.frame import Frame
from spec_slam.types.snapshot import jpeg
from spec_slam.types.trajectory import Trajectory
from spec_slam.uncertainty.network import UncertaintyNetwork

_PICTURED = 6  # one frame in so many


def execute(arguments: Namespace) -> int:
    check_writable(arguments.out)
    print("Mapping a simulated room with a polished floor. The first start compiles, which takes about half a minute.")
    recording, frames = demo_recording(), list[Frame]()
    truth = recording.truth()

    def rendered() -> Iterator[Frame]:
        for frame in recording.frames():
            frames.append(frame)
            yield frame

    pictures = []
    for name, config, source, out in (
        ("With the mask", Config(), rendered(), arguments.out),
        ("Without it", Config().without_mask(), iter(frames), arguments.out / "no_mask"),
    ):
        with Slam(config, out) as slam:
            track_all(slam, source, recording.frame_count, name)
            trajectory = slam.finish(truth, input=f"the demo, {name.lower()}").trajectory
        error = f"{100 * trajectory.error_m(truth):.2f} cm"
        print(f"Error {name.lower()}: {error}, with {len(trajectory)} of {len(truth)} frames tracked")
        views = _views(frames, trajectory.aligned_with(truth)[0], config)
        pictures.append(cutaway(views, f"{name}: path error {error}"))
    with writing_to(arguments.out):
        truth.write(arguments.out / "demo_truth.txt")
        (arguments.out / "demo.jpg").write_bytes(jpeg(np.hstack(pictures[::-1])).tobytes())
    print(f"Results are in {arguments.out}; start with demo.jpg and report.html")
    return 0


def _views(frames: list[Frame], trajectory: Trajectory, config: Config) -> Iterator[tuple[Frame, Array, Array]]:
    network, by_stamp = UncertaintyNetwork(), {frame.stamp_ns: frame for frame in frames}
    for stamp_ns, pose in zip(trajectory.stamps_ns[::_PICTURED], trajectory.poses[::_PICTURED], strict=True):
        frame = by_stamp[stamp_ns]
        assert frame.depth_m is not None
        mask = network.predict(frame.image, frame.depth_m)
        yield frame, cleaned_depth_m(frame, mask.layers) if config.mask.network else frame.depth_m, pose
