"""Recordings, cameras and files, in the formats of the outside world."""
