"""A frame's pose against the local map, with the measures of its quality."""

from dataclasses import dataclass
from functools import cached_property

from spec_slam.geometry.poses import Array
from spec_slam.solvers.pose import PoseSolution

MIN_INLIERS = 12
_MIN_SUPPORT, _MIN_CONFIRMED, _WELL_CONFIRMED = 10.0, 0.15, 0.5
_MAX_SIGMA_M, _MAX_SIGMA_RAD = 0.05, 0.02
_SETTLED_PX = 2.5
_OVERCONFIDENCE = 5.0
_IMMATURE_WEIGHT = 0.25
_CHANCE_SUPPORT = 8.0  # this few mature landmarks can all be lost to blur


@dataclass(frozen=True)
class PoseEstimate:
    solution: PoseSolution
    skew: Array
    tried: Array
    """Rows of the local map that were looked for."""
    expected_support: float
    """The support that the mature ones among those gave in the last frame."""
    guess_error_px: float
    rows: Array
    """Those that were found. The arrays below run beside this one."""
    pixels: Array
    points: Array
    """In the camera frame."""
    observations: Array
    """With the sensor's noise alone."""
    weighted: Array
    """As the solver saw them, with the landmarks' own uncertainty added."""
    mature: Array
    inliers: Array
    supports: Array
    """From 0 to 1. A patch on an edge or a gradient fits almost anywhere, so finding it confirms little."""

    @property
    def T_odom_camera(self) -> Array:
        return self.solution.T_world_camera

    def covariance(self, trust: float) -> Array:
        """Inflated, since the solver assumes exact landmarks and independent errors. Glare inflates it further."""
        return (_OVERCONFIDENCE / max(trust, 0.05)) ** 2 * self.solution.covariance

    @cached_property
    def support(self) -> float:
        return float(self.supports.sum())

    @cached_property
    def mature_support(self) -> float:
        return float(self.supports[self.mature].sum())

    @property
    def score(self) -> float:
        """For choosing between estimates. Immature landmarks count less, since they may be on one moving object."""
        return self.mature_support + _IMMATURE_WEIGHT * (self.support - self.mature_support)

    @cached_property
    def is_credible(self) -> bool:
        variance = self.solution.covariance.diagonal().tolist()
        determined = sum(variance[:3]) < _MAX_SIGMA_RAD**2 and sum(variance[3:]) < _MAX_SIGMA_M**2
        confirmed = self.mature_support >= _MIN_CONFIRMED * (self.expected_support - _CHANCE_SUPPORT)
        return determined and confirmed and self.support > _MIN_SUPPORT

    @property
    def is_strong(self) -> bool:
        return self.is_credible and self.mature_support > _WELL_CONFIRMED * self.expected_support

    @property
    def is_settled(self) -> bool:
        """False when the guess was so far off that a second pass would find more landmarks."""
        return self.guess_error_px < _SETTLED_PX
