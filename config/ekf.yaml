# robot_localization: an EKF that owns odom, from the wheels' speeds and the camera's. See docs/nav2.md.
ekf_filter_node:
  ros__parameters:
    frequency: 30.0
    two_d_mode: true
    publish_tf: true
    world_frame: odom
    odom_frame: odom
    base_link_frame: base_footprint  # the root of the robot's tree
    # Each mask is: x y z, roll pitch yaw, their speeds, and the accelerations.
    odom0: wheel/odometry
    odom0_config: [false, false, false, false, false, false, true, true, false, false, false, true, false, false, false]
    # Speeds only, since the camera's odometry has an origin of its own.
    odom1: spec_slam/odom
    odom1_config: [false, false, false, false, false, false, true, true, false, false, false, true, false, false, false]
    odom1_twist_rejection_threshold: 5.0
    # The camera's measurements come later than the wheels'.
    smooth_lagged_data: true
    history_length: 0.5
