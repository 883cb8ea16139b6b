"""The map, its bundle adjustment and its loops."""
