"""Initialisation of a single camera."""
