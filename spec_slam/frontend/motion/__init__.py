"""Predicts the camera's motion, from its last poses, the IMU and the wheels."""
