"""How a run went, in plain words: the outcome and, short of good, when it went wrong, why, and what to try."""

from typing import Any, NamedTuple

import numpy as np

from spec_slam.config import Config
from spec_slam.geometry.poses import Array
from spec_slam.report.run_log import RunLog

_WHOLE, _MOSTLY = 0.98, 0.8  # shares of the frames
_START_S = 3.0  # that finding the first pose may take
_CAUSES = {
    "gap": ("frames are missing there", "record to a faster disk, or compress the images"),
    "dark": ("the image was dark", "add light, or an IMU or wheels to bridge it"),
    "bright": ("the image was overexposed", "shorten the exposure"),
    "blank": ("the view had almost no texture", "keep some furniture or floor in view"),
    "no depth": ("there was no depth", "keep surfaces within the depth camera's range"),
    "fast": ("the camera moved too far between frames", "turn more slowly, or record more frames a second"),
    "glare": ("most of the view was glare", "keep something matte in view, or add an IMU or wheels"),
    "no parallax": ("a single camera must travel, not only turn", "step sideways, past something near"),
    "": ("the view changed at once, or was hidden", "go back to a place that it has seen"),
}
_NOT_FOUND = (
    "it is another place, or is seen from another side",
    "start where the map was made, or set map.start_pose",
)


class Verdict(NamedTuple):
    outcome: str
    """good, fair, poor, failed or interrupted."""
    text: str


def judge(config: Config, summary: dict[str, Any], run_log: RunLog, placed_ns: Array) -> Verdict:
    """`placed_ns` are the frames that have a pose in the main map in the end."""
    frames, tracked = run_log.frames, summary["tracked"]
    usable, seconds = frames["state"] != b"dropped", run_log.seconds()
    final, live = np.isin(frames["stamp_ns"], placed_ns), np.isin(frames["state"], [b"tracking", b"coasting"])
    way = (
        f" over {summary['distance_m']:.1f} m"
        if summary.get("metric_scale")
        else " at an unknown scale" * ("metric_scale" in summary)
    )
    counts = f"{tracked} of {summary['frames']} frames"
    if summary.get("interrupted") or (tracked and summary.get("stopped_by")):
        ending = summary.get("failure") or summary.get("stopped_by") or "run it again for the rest"
        return Verdict(
            "interrupted", f"The run was stopped after {seconds[-1:].sum():.1f} s, with {counts} tracked; {ending}."
        )
    if not tracked:
        wanted = (
            f"shows a place in {config.map.path}"
            if config.map.path
            else "has enough texture and depth, or motion, to track"
        )
        return Verdict("failed", f"None of the {summary['frames']} frames {wanted}. {_advice(config, run_log, 0)}")
    share, is_unknown = final[usable].mean(), ~live & usable & ((seconds > _START_S) | (live.cumsum() > 0))
    is_whole = not summary["unjoined_submaps"] and (share >= _WHOLE or not is_unknown.any())
    if is_whole and is_unknown.mean() <= 1 - _WHOLE:
        return Verdict("good", f"Tracked {counts}{way}, in one map.")
    if not summary["unjoined_submaps"] and (~live & final).sum() > (~final & usable).sum():
        first, last = _longest(~live & usable)
        text = f"Tracked {counts}{way} in the end, but live the place was unknown for {(~live & usable).sum()} of them"
        return Verdict(
            "fair" if share >= _MOSTLY else "poor",
            f"{text}, longest from {seconds[first]:.1f} to {seconds[last]:.1f} s. {_advice(config, run_log, first)}",
        )
    first, last = _longest(~final & usable)
    parts = f"; the path broke into {summary['unjoined_submaps'] + 1} parts" * bool(summary["unjoined_submaps"])
    span = f"from {seconds[first]:.1f} to {seconds[last]:.1f} s"
    text = f"Tracked {counts}{way}{parts}, and the longest stretch outside the map is {span}."
    # A part that comes before the main one is cut off by what happened at its end.
    is_cut_at_end = first == 0 and live[: last + 1].any()
    at = int(np.flatnonzero(live[: last + 1])[-1]) + 1 if is_cut_at_end else first
    return Verdict("fair" if share >= _MOSTLY else "poor", f"{text} {_advice(config, run_log, at)}")


def _longest(is_bad: Array) -> tuple[int, int]:
    starts, ends = np.flatnonzero(np.diff(is_bad, prepend=False, append=False)).reshape(-1, 2).T
    return (int(starts[(ends - starts).argmax()]), int(ends[(ends - starts).argmax()]) - 1) if len(starts) else (0, 0)


def _advice(config: Config, run_log: RunLog, at: int) -> str:
    trouble = run_log.frames["trouble"][at : at + 1].astype(str).tolist() or [""]
    is_unplaced = config.map.path and at == 0 and len(run_log.poses)
    cause, cure = _NOT_FOUND if is_unplaced else _CAUSES.get(trouble[0], _CAUSES[""])
    return f"The likely cause, at {run_log.seconds()[at : at + 1].sum():.1f} s: {cause}. To try: {cure}."
