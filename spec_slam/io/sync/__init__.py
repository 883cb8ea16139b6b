"""Joins images, depth, IMU readings, wheel odometry and transforms into frames."""
