"""Poses, cameras, messages, configuration and errors."""
