"""Finds mirrors and panes: gaps in walls, tested for a reflection of the room."""
