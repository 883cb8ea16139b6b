"""Poses, cameras, lenses and planes."""
