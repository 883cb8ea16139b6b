"""Fits a shape prior to an object's sightings, and meshes it."""
