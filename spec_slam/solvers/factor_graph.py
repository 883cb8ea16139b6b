"""Nonlinear least squares over states and one shared vector, with GTSAM's elimination and marginals.

All factors of a kind are evaluated and differentiated in one array operation. A callback for each would take ten
times as long, and GTSAM's own factors lack the scale and the calibrations.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import gtsam
import numpy as np

from spec_slam.geometry.poses import Array, rotations

POSE, SCALE, VELOCITY, BIAS = np.arange(6), np.arange(6, 7), np.arange(7, 10), np.arange(10, 16)
STATE_SIZE = 16
_EPSILON = 1e-7
_HELD, _DAMPING = 1e7, 1e-2  # one over a deviation
_CONVERGED = 0.01  # of the cost
_RESCUES = 0.0, 1.0, 30.0, 1000.0


class States(NamedTuple):
    """Any stack of them."""

    pose: Array
    scale: Array
    velocity_m_s: Array
    """In the pose's own frame, so that it stays right when the map turns."""
    bias: Array

    def take(self, rows: Array) -> "States":
        return States(*(column[rows] for column in self))

    def retract(self, steps: Array) -> "States":
        motion = np.zeros((*steps.shape[:-1], 4, 4))
        motion[..., :3, :3], motion[..., :3, 3], motion[..., 3, 3] = rotations(steps[..., :3]), steps[..., 3:6], 1
        scale = self.scale * np.exp(steps[..., SCALE[0]])
        return States(self.pose @ motion, scale, self.velocity_m_s + steps[..., VELOCITY], self.bias + steps[..., BIAS])


@dataclass(frozen=True)
class Factors:
    """All of one kind. Each joins two states, and perhaps the shared vector."""

    first: Array
    second: Array
    residuals: Callable[[States, States, Array], Array]
    """Whitened, one row for each. It must broadcast over leading axes."""
    axes: Array
    """Those of a state that it depends on."""
    uses_shared: bool = False
    outlier_chi2: float = np.inf
    """Where Cauchy's kernel halves the weight."""

    def chi2(self, states: States, shared: Array) -> Array:
        return (self.residuals(states.take(self.first), states.take(self.second), shared) ** 2).sum(-1)

    def cost(self, states: States, shared: Array) -> float:
        chi2, width = self.chi2(states, shared), self.outlier_chi2
        return float((chi2 if np.isinf(width) else width * np.log1p(chi2 / width)).sum())

    def linearise(self, states: States, shared: Array, axes: Array) -> tuple[Array, list[Array]]:
        """The weighted residuals, and their Jacobians by the first state, the second and the shared vector."""
        first, second = states.take(self.first), states.take(self.second)
        residuals, used = self.residuals(first, second, shared), np.isin(axes, self.axes)
        weights = 1 / np.sqrt(1 + (residuals**2).sum(-1, keepdims=True) / self.outlier_chi2)

        def slopes(changed: Array) -> Array:
            return np.moveaxis((changed - residuals) * (weights / _EPSILON), 0, -1)

        steps, jacobians = (
            _EPSILON * np.eye(STATE_SIZE)[axes[used], None],
            [*np.zeros((2, *residuals.shape, len(axes)))],
        )
        jacobians[0][..., used] = slopes(self.residuals(first.retract(steps), second, shared))
        jacobians[1][..., used] = slopes(self.residuals(first, second.retract(steps), shared))
        if self.uses_shared:
            jacobians.append(slopes(self.residuals(first, second, shared + _EPSILON * np.eye(len(shared))[:, None])))
        return residuals * weights, jacobians


class FactorGraph:
    def __init__(
        self, states: States, is_free: Array, factors: Sequence[Factors], shared: Array, sigmas: Array
    ) -> None:
        """`is_free` has a row of 16 for each state. The shared vector has a prior of zero; a sigma of 0 holds it."""
        self.states, self.shared, self._factors = states, shared, [each for each in factors if len(each.first)]
        self._axes = np.flatnonzero(is_free.any(0))
        self._priors = np.where(is_free[:, self._axes], _DAMPING, _HELD)
        self._is_free, self._shared_weights = is_free, np.divide(1, sigmas, np.zeros(len(sigmas)), where=sigmas > 0)
        self._tree: Any = None

    def optimise(self, iterations: int) -> None:
        """Gauss-Newton. A step that raises the cost is halved until it does not."""
        cost, count = self._cost(self.states, self.shared), len(self._priors)
        for _ in range(iterations):
            if (tree := self._eliminate()) is None:
                return
            solution, steps = tree.optimize().vector(), np.zeros((count, STATE_SIZE))
            steps[:, self._axes] = solution[: self._priors.size].reshape(count, -1)
            shared_step = solution[self._priors.size :] * (self._shared_weights > 0)
            for share in 0.5 ** np.arange(6):
                trial = self.states.retract(share * steps * self._is_free), self.shared + share * shared_step
                if (new_cost := self._cost(*trial)) <= cost:
                    break
            else:
                return
            (self.states, self.shared), gain, cost = trial, cost - new_cost, new_cost
            if gain < _CONVERGED * cost + 1e-3:
                return

    @property
    def has_marginals(self) -> bool:
        return self._tree is not None

    def pose_covariance(self, state: int) -> Array:
        """The marginal, as of the last step that needed no damping."""
        return self._tree.marginalCovariance(state)[:6, :6]

    def _eliminate(self) -> Any:
        """A single camera's long chain can be too ill-conditioned for Cholesky. Levenberg's damping then mends it."""
        for damping in _RESCUES:
            with suppress(RuntimeError):
                tree = self._linearise(damping).eliminateMultifrontal()
                self._tree = self._tree if damping else tree
                return tree
        return None

    def _cost(self, states: States, shared: Array) -> float:
        return sum(each.cost(states, shared) for each in self._factors) + float(
            ((shared * self._shared_weights) ** 2).sum()
        )

    def _linearise(self, damping: float) -> Any:
        graph, shared_key, unit = gtsam.GaussianFactorGraph(), len(self._priors), gtsam.noiseModel.Unit.Create
        zeros, noise = np.zeros(len(self._axes)), unit(len(self._axes))
        for key, weights in enumerate(self._priors + damping):
            graph.add(key, np.diag(weights), zeros, noise)
        weights = np.where(self._shared_weights > 0, self._shared_weights, _HELD)
        graph.add(shared_key, np.diag(weights), -self._shared_weights * self.shared, unit(len(weights)))
        for factors in self._factors:
            residuals, jacobians = factors.linearise(self.states, self.shared, self._axes)
            noise = unit(residuals.shape[1])
            for a, b, target, by_a, by_b, *by_shared in zip(
                factors.first.tolist(), factors.second.tolist(), -residuals, *jacobians, strict=True
            ):
                graph.add(a, by_a, b, by_b, *((shared_key, *by_shared) if by_shared else ()), target, noise)
        return graph
