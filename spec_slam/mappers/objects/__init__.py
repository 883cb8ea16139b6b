"""Finds objects in snapshots, and completes their shapes with DeepSDF priors."""
