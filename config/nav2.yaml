# Nav2 Jazzy on a round differential-drive robot whose only sensor is a camera. Set both robot_radius values to yours.
# A key that is left out has Nav2's default. nav2_bringup's navigation_launch.py fills in $(var namespace).
bt_navigator:
  ros__parameters:
    global_frame: map
    robot_base_frame: base_link
    odom_topic: odom

controller_server:
  ros__parameters:
    controller_frequency: 15.0
    min_x_velocity_threshold: 0.01
    min_y_velocity_threshold: 0.5
    min_theta_velocity_threshold: 0.01
    failure_tolerance: 0.5
    progress_checker_plugins: [progress_checker]
    goal_checker_plugins: [goal_checker]
    controller_plugins: [FollowPath]
    progress_checker:
      plugin: nav2_controller::SimpleProgressChecker
      required_movement_radius: 0.3
      movement_time_allowance: 15.0
    goal_checker:
      plugin: nav2_controller::SimpleGoalChecker
      xy_goal_tolerance: 0.15
      yaw_goal_tolerance: 0.2
    # It turns towards the path first and never reverses, so the robot drives only where its camera has looked.
    FollowPath:
      plugin: nav2_regulated_pure_pursuit_controller::RegulatedPurePursuitController
      desired_linear_vel: 0.35
      lookahead_dist: 0.6
      use_rotate_to_heading: true
      rotate_to_heading_min_angle: 0.5
      rotate_to_heading_angular_vel: 0.7
      allow_reversing: false
      transform_tolerance: 0.3

local_costmap:
  local_costmap:
    ros__parameters:
      global_frame: odom
      robot_base_frame: base_link
      robot_radius: 0.22
      update_frequency: 10.0
      publish_frequency: 2.0
      rolling_window: true
      width: 5
      height: 5
      resolution: 0.05
      plugins: [obstacle_layer, inflation_layer]
      # The floor is out of the scan already. The wide limits keep it working where odom's height has drifted.
      obstacle_layer:
        plugin: nav2_costmap_2d::ObstacleLayer
        min_obstacle_height: -100.0
        max_obstacle_height: 100.0
        observation_sources: scan
        scan:
          topic: $(var namespace)/spec_slam/scan
          data_type: LaserScan
          marking: true
          clearing: true
          inf_is_valid: true
          min_obstacle_height: -100.0
          max_obstacle_height: 100.0
          obstacle_max_range: 2.5
          raytrace_max_range: 2.5
      inflation_layer:
        plugin: nav2_costmap_2d::InflationLayer
        inflation_radius: 0.55
        cost_scaling_factor: 3.0

global_costmap:
  global_costmap:
    ros__parameters:
      global_frame: map
      robot_base_frame: base_link
      robot_radius: 0.22
      update_frequency: 1.0
      publish_frequency: 1.0
      resolution: 0.05
      track_unknown_space: true
      plugins: [static_layer, obstacle_layer, inflation_layer]
      static_layer:
        plugin: nav2_costmap_2d::StaticLayer
        map_subscribe_transient_local: true
      # Its rays also clear the floor just ahead of the robot, which the camera cannot see.
      obstacle_layer:
        plugin: nav2_costmap_2d::ObstacleLayer
        min_obstacle_height: -100.0
        max_obstacle_height: 100.0
        observation_sources: scan
        scan:
          topic: $(var namespace)/spec_slam/scan
          data_type: LaserScan
          marking: true
          clearing: true
          inf_is_valid: true
          min_obstacle_height: -100.0
          max_obstacle_height: 100.0
          obstacle_max_range: 2.5
          raytrace_max_range: 2.5
      inflation_layer:
        plugin: nav2_costmap_2d::InflationLayer
        inflation_radius: 0.55
        cost_scaling_factor: 3.0

planner_server:
  ros__parameters:
    planner_plugins: [GridBased]
    GridBased:
      plugin: nav2_navfn_planner::NavfnPlanner
      tolerance: 0.3
      allow_unknown: false  # floor that was never seen may be a staircase

behavior_server:
  ros__parameters:
    local_frame: odom
    global_frame: map
    robot_base_frame: base_link
    transform_tolerance: 0.3
    max_rotational_vel: 0.7
    min_rotational_vel: 0.3

velocity_smoother:
  ros__parameters:
    max_velocity: [0.35, 0.0, 0.8]
    min_velocity: [-0.1, 0.0, -0.8]
    max_accel: [1.0, 0.0, 3.2]
    max_decel: [-2.0, 0.0, -3.2]

# It also stops the robot when the obstacles are over a second old, as when the camera fails.
collision_monitor:
  ros__parameters:
    base_frame_id: base_link
    odom_frame_id: odom
    cmd_vel_in_topic: cmd_vel_smoothed
    cmd_vel_out_topic: cmd_vel
    transform_tolerance: 0.3
    source_timeout: 1.0
    base_shift_correction: false  # it would wait for odometry newer than the last image
    polygons: [approach]
    approach:
      type: polygon
      action_type: approach
      footprint_topic: local_costmap/published_footprint
      time_before_collision: 1.5
      simulation_time_step: 0.1
      min_points: 2
    observation_sources: [obstacles]
    obstacles:
      type: pointcloud
      topic: spec_slam/obstacles
      min_height: -1.0
      max_height: 10.0

# navigation_launch.py starts this server too, and nothing becomes active unless it has a plugin.
docking_server:
  ros__parameters:
    dock_plugins: [dock]
    dock:
      plugin: opennav_docking::SimpleChargingDock
      use_battery_status: false
