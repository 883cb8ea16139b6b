"""The mesh and the occupancy grid, built from the map's snapshots."""
