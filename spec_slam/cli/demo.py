"""`spec-slam demo`"""

from argparse import Namespace
from collections.abc import Iterator

from spec_slam.cli.run import track_all
from spec_slam.core.config import Config
from spec_slam.core.frame import Frame
from spec_slam.core.output import check_writable, writing_to
from spec_slam.pipeline import Slam
from spec_slam.simulation.recording import demo_recording


def execute(arguments: Namespace) -> int:
    check_writable(arguments.out)
    print("Mapping a simulated room with a polished floor. The first start compiles, which takes about half a minute.")
    recording, frames = demo_recording(), list[Frame]()
    truth = recording.truth()

    def rendered() -> Iterator[Frame]:
        for frame in recording.frames():
            frames.append(frame)
            yield frame

    for name, config, source, out in (
        ("with the mask", Config(), rendered(), arguments.out),
        ("without it", Config().without_mask(), iter(frames), arguments.out / "no_mask"),
    ):
        with Slam(config, out) as slam:
            track_all(slam, source, recording.frame_count, name)
            results = slam.finish()
        error_cm = 100 * results.trajectory.error_m(truth)
        print(f"Error {name}: {error_cm:.2f} cm, with {len(results.trajectory)} of {len(truth)} frames tracked")
    with writing_to(arguments.out):
        truth.write(arguments.out / "demo_truth.txt")
    print(f"Results are in {arguments.out}")
    return 0
