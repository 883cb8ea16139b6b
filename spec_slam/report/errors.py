"""A path's errors against the true one. evo is GPL and brings much with it, so its table needs an extra."""

from importlib.util import find_spec

import numpy as np
from scipy.spatial.transform import Rotation

from spec_slam.geometry.poses import make_pose
from spec_slam.types.table import at_most
from spec_slam.types.trajectory import Trajectory

_MOST_POSES = 1500
_STATISTICS = ("rmse", "mean", "median")
_OTHER_AXES_RAD = np.pi / 4


def in_our_axes(ours: Trajectory, theirs: Trajectory) -> Trajectory:
    """True poses may be those of a body, or of a camera that looks along -z. Such a fixed turn is no error."""
    turn = Rotation.from_matrix(theirs.poses[:, :3, :3].transpose(0, 2, 1) @ ours.poses[:, :3, :3]).mean()
    if turn.magnitude() < _OTHER_AXES_RAD:
        return theirs
    axes = Rotation.create_group("O")
    return Trajectory(
        theirs.stamps_ns, theirs.poses @ make_pose(axes[int((axes.inv() * turn).magnitude().argmin())].as_matrix(), 0)
    )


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
