"""The uncertainty network at run time."""
