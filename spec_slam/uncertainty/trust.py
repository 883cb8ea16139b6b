"""How a landmark's evidence becomes a weight, for tracking, bundle adjustment and loops alike.

The distance by which a landmark may slide over its surface is added to the variance of each of its observations.
Weights are therefore continuous, and a view that is all glare still gives a pose.
"""

import numpy as np

from spec_slam.geometry.poses import Array

_FULL_SLIDE_PX = 10.0
_HALF_TRUST_PX, _HALF_RECOGNISED_PX = 0.4, 2.0
_GLOSSY = 0.4
_MOST_VIEW_DEPENDENCE_WITH_DEPTH = 0.25  # lower, since a few faint reflections at the floor's depth can stall the pose


def prior_slide_px2(view_dependence: Array) -> Array:
    return np.asarray((_FULL_SLIDE_PX * view_dependence * view_dependence**2) ** 2)


def slide_px2(evidence: Array) -> Array:
    return np.asarray(prior_slide_px2(evidence["view_dependence"]) + evidence["wander_px2"])


def trust(slide_px2: Array) -> Array:
    """From 0 to 1, for ranking and display."""
    return np.asarray(1 / (1 + slide_px2 / _HALF_TRUST_PX**2))


def recognition_weight(evidence: Array) -> Array:
    """From 0 to 1. A slide that spoils a pose may still leave a landmark within the reach of a match."""
    return np.asarray(1 / (1 + slide_px2(evidence) / _HALF_RECOGNISED_PX**2))


def trust_rgb(trust: Array) -> Array:
    """Green for trusted, through yellow to red."""
    return (255 * np.clip(np.column_stack([2 - 2 * trust, 2 * trust, 0 * trust]), 0, 1)).astype(np.uint8)


def sensor_depth_applies(evidence: Array) -> Array:
    """A reflection may be a sound landmark, but the depth under it belongs to another point."""
    return depth_is_sound(evidence["view_dependence"], evidence["depth_conflict"])


def depth_is_faulty(depth_fault: Array) -> Array:
    return depth_fault >= 0.5


def is_glossy(view_dependence: Array) -> Array:
    return view_dependence >= _GLOSSY


def depth_is_sound(view_dependence: Array, depth_fault: Array) -> Array:
    """By the network's two outputs at a pixel."""
    return (view_dependence < _MOST_VIEW_DEPENDENCE_WITH_DEPTH) & ~depth_is_faulty(depth_fault)


def weighted(observations: Array, evidence: Array, focal_px: float) -> Array:
    """A copy of the observations, with each landmark's expected slide added to the ray covariance."""
    result = observations.copy()
    result["ray_covariance"][:, ::2] += (slide_px2(evidence) / focal_px**2)[:, None]
    return result
