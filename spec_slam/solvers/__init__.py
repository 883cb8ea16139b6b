"""Residuals, pose estimation, bundle adjustment and descriptor matching."""
