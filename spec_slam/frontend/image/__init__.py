"""What is measured in one frame: corners, patches, depth and stereo."""
