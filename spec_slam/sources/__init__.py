"""Recorded inputs, read as a stream of frames."""
