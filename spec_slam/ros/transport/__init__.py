"""Topics and transforms: to and from the camera, the robot and our other nodes."""
