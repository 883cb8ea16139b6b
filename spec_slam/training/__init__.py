"""What makes the uncertainty network's weights."""
