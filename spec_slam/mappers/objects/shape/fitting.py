"""Fits pose, size and code by Gauss-Newton, from several headings and shapes."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from spec_slam.geometry.poses import Array, about_z, make_pose
from spec_slam.mappers.objects.prior import Prior
from spec_slam.mappers.objects.shape.evidence import Evidence, trimmed_bounds
from spec_slam.mappers.objects.shape.terms import CENTRE, CODE, HEADING, LOG_SIZE, Misfit, misfit

# Each round: how many starts go on, how many points they see, and the softness of each step.
_ROUNDS = ((11, 66, (4, 3, 2.2)), (3, 180, (2, 1.5, 1.2, 1)), (1, 480, (1,) * 5))
_COARSE_POINTS, _COARSE_SOFTNESS = 45, 5.0
_SUPPORT_SIGMA = 0.02  # of the height
_TOUCH = 1.3  # of the height that was seen
_DAMPING, _SIZE_WEIGHT, _CODE_WEIGHT = 0.1, 2.0, 1.0


@dataclass(frozen=True)
class Fit:
    state: Array
    explained: float
    blocked: float

    @property
    def T_map_object(self) -> Array:
        return make_pose(about_z(self.state[HEADING]), self.state[CENTRE])

    @property
    def size_m(self) -> Array:
        return np.exp(self.state[LOG_SIZE])


class Fitter:
    def __init__(self, prior: Prior, evidence: Evidence) -> None:
        self._prior, self._evidence = prior, evidence
        self._size_information = _SIZE_WEIGHT * np.linalg.inv(prior.log_size_covariance.astype(float))
        # Rough outlines can place a shape, but must not carve it.
        self._code_information = (
            _CODE_WEIGHT
            / prior.code_sigma**2
            * len(evidence.cameras_m)
            / evidence.worth
            / min(evidence.worth, 1)
            * np.eye(prior.typical_codes.shape[1])
        )
        self._bounds_m = trimmed_bounds(evidence.points_m)
        self._support_sigma = _SUPPORT_SIGMA / max(evidence.worth, 1) ** 1.5  # or many views would outvote it
        self._support_m = self._find_support() if evidence.floor_m is None else evidence.floor_m

    def fit(self) -> Fit:
        eighths = {0: range(0, 8, 2), 2: range(4)}.get(self._prior.symmetry, range(8))
        headings_rad = footprint_heading_rad(self._evidence.points_m) + np.array(eighths) * np.pi / 4
        boxes = [self._box(heading_rad) for heading_rad in headings_rad]
        states = np.array([np.append(box, code) for box, code in product(boxes, self._prior.typical_codes)])
        costs = np.array([self._total(state, _COARSE_POINTS, _COARSE_SOFTNESS).cost for state in states])
        # The best shape for each heading goes on, whatever its cost.
        costs[costs.reshape(len(boxes), -1).argmin(1) + len(self._prior.typical_codes) * np.arange(len(boxes))] = 0
        for survivors, count, softnesses in _ROUNDS:
            results = [self._descend(state, count, softnesses) for state in states[np.argsort(costs)[:survivors]]]
            states, costs = np.array([state for state, _ in results]), np.array([found.cost for _, found in results])
        return Fit(states[0], results[0][1].explained, results[0][1].blocked)

    def offset_alone(self, state: Array) -> tuple[Array, Array]:
        """How this evidence would turn and shift the shape, in its own frame; and the variances of that."""
        found, axes = misfit(self._prior, state, self._evidence, 90, 1.0), np.zeros((4, 4))
        axes[HEADING, 0], axes[CENTRE, 1:] = 1, about_z(state[HEADING])
        covariance = np.linalg.inv(axes.T @ (found.information + self._damping(state))[:4, :4] @ axes)
        return -covariance @ axes.T @ found.gradient[:4], covariance.diagonal()

    def _descend(self, state: Array, count: int, softnesses: tuple[float, ...]) -> tuple[Array, Misfit]:
        for softness in softnesses:
            found = self._total(state, count, softness)
            curvature = found.information + _DAMPING * np.diag(found.information.diagonal()) + self._damping(state)
            state = state - np.linalg.solve(curvature, found.gradient)
        return state, self._total(state, count, softnesses[-1])

    def _damping(self, state: Array) -> Array:
        """No step goes much further than a quarter of the size."""
        return np.diag([*[16 / np.exp(2 * state[LOG_SIZE]).mean()] * 3, *[16] * 4, *[0.1] * len(state[CODE])])

    def _total(self, state: Array, count: int, softness: float) -> Misfit:
        """With what is expected of the category, and of a thing that stands on something."""
        cost, information, gradient, *shares = misfit(self._prior, state, self._evidence, count, softness)
        expected = state[LOG_SIZE] - self._prior.log_size_m
        # The mean of dissimilar shapes is implausible, so the code's prior is the nearest typical code.
        oddities = state[CODE] - self._prior.typical_codes
        oddity = oddities[np.linalg.norm(oddities, axis=1).argmin()]
        for part, error, weights in (
            (LOG_SIZE, expected, self._size_information),
            (CODE, oddity, self._code_information),
        ):
            information[part, part] += weights
            gradient[part] += weights @ error
            cost += error @ weights @ error / 2
        if self._support_m is not None:
            height_m, slope = np.exp(state[6]), np.zeros(len(state))
            slope[[2, 6]] = np.array([1, -height_m / 2]) / (self._support_sigma * height_m * softness)
            error = (state[2] - height_m / 2 - self._support_m) * slope[2]
            information += np.outer(slope, slope)
            gradient += error * slope
            cost += error**2 / 2
        return Misfit(cost, information, gradient, *shares)

    def _find_support(self) -> float | None:
        """Of the planes beneath it, the one that makes its height most likely. A plane that it touches is preferred."""
        (*_, bottom_m), (*_, top_m) = self._bounds_m
        heights_m = top_m - self._evidence.supports_m[self._evidence.supports_m < bottom_m + 0.1 * (top_m - bottom_m)]
        log_sigma = np.sqrt(self._prior.log_size_covariance[2, 2])
        surprises = np.abs(np.log(heights_m + 1e-6) - self._prior.log_size_m[2]) / log_sigma
        credible = surprises < np.where(heights_m < _TOUCH * (top_m - bottom_m), 5, 3)
        if not credible.any():
            return None
        likeliest_m = heights_m[credible][surprises[credible].argmin()]
        return float(top_m - np.median(heights_m[np.abs(heights_m / likeliest_m - 1) < 0.1]))

    def _box(self, heading_rad: float) -> Array:
        """Around the points. A side that is shorter than its others suggest is made up behind them."""
        rotation, prior = about_z(heading_rad), self._prior
        low_m, high_m = trimmed_bounds(self._evidence.points_m @ rotation)
        low_m[2] = low_m[2] if self._support_m is None else self._support_m
        seen = np.log(high_m - low_m + 1e-3) - prior.log_size_m
        towards = np.mean(self._evidence.cameras_m, axis=0) @ rotation - (low_m + high_m) / 2
        towards /= np.linalg.norm(towards)
        covariance = np.diag(0.003 + np.array([0.3 * towards[0] ** 4, 0.3 * towards[1] ** 4, 0.0]))
        likely = prior.log_size_covariance @ np.linalg.solve(prior.log_size_covariance + covariance, seen)
        size_m = np.exp(prior.log_size_m + np.maximum(likely, seen))
        centre_m = (low_m + high_m) / 2 - np.clip(2 * towards, -1, 1) * (size_m - high_m + low_m) / 2
        return np.array([*rotation @ centre_m, heading_rad, *np.log(size_m)])


def footprint_heading_rad(points_m: Array) -> float:
    """Of the smallest rectangle around most of them."""
    headings_rad = np.radians(np.arange(0, 180, 3))
    along_m = points_m[:1000, :2] @ [np.cos(headings_rad), np.sin(headings_rad)]
    spans_m = np.ptp(np.quantile(along_m, [0.04, 0.96], axis=0), axis=0)
    return float(headings_rad[np.prod(np.split(spans_m, 2), axis=0).argmin()])
