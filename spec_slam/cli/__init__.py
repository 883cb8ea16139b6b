"""The spec-slam command."""
