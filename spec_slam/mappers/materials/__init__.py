"""Tells matte from glossy and mirror-like surfaces."""
