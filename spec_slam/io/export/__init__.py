"""Meshes and grids as files for other programs."""
