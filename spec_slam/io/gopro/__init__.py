"""GoPro cameras, their telemetry, and other video."""
