"""Makes the uncertainty network's weights."""
