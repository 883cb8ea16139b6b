"""The map, its culling and its file."""
