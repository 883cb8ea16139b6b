"""What somebody says about where the robot is."""

from typing import NamedTuple

from spec_slam.geometry.poses import Array

SIGMA_M, SIGMA_RAD = 0.5, 0.26  # RViz's, for a 2D Pose Estimate


class Hint(NamedTuple):
    pose: Array
    """The camera's in the map, or with `is_of_base` the robot's."""
    sigma_m: float = SIGMA_M
    sigma_rad: float = SIGMA_RAD
    is_of_base: bool = False
    is_trusted: bool = True
    """It is used at once. Otherwise it only says where to look first."""
