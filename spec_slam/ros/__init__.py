"""Thin ROS 2 nodes and message conversion."""
