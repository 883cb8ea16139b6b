"""The error table. evo is GPL and brings much with it, so it is an extra."""

from importlib.util import find_spec

from spec_slam.types.table import at_most
from spec_slam.types.trajectory import Trajectory

_MOST_POSES = 1500
_STATISTICS = ("rmse", "mean", "median", "max")


def evo_table(ours: Trajectory, theirs: Trajectory) -> list[list[str]] | None:
    """Of two trajectories that are paired and aligned; None without evo."""
    if not find_spec("evo"):
        return None
    from evo.core import metrics, trajectory

    pair = tuple(trajectory.PosePath3D(poses_se3=list(at_most(each.poses, _MOST_POSES))) for each in (theirs, ours))
    step = "frame" if len(ours) <= _MOST_POSES else f"{len(ours) / _MOST_POSES:.1f} frames"
    relations = metrics.PoseRelation
    table = [["By evo", *_STATISTICS]]
    for name, kind in (("APE", metrics.APE), (f"RPE per {step}", metrics.RPE)):
        for unit, factor, relation in (("cm", 100, relations.translation_part), ("°", 1, relations.rotation_angle_deg)):
            metric = kind(relation)
            metric.process_data(pair)
            figures = metric.get_all_statistics()
            table.append([f"{name}, {unit}", *(f"{factor * figures[each]:.2f}" for each in _STATISTICS)])
    return table
