"""A run from start to results, without ROS."""
