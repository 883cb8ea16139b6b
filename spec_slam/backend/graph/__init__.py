"""Optimisation: bundle adjustment, the pose graph, gravity and scale."""
