# Every setting, at its default. `spec-slam run --config` takes this file too.
/**:
  ros__parameters:
    input:
      # rgbd, stereo or mono. Empty: the best that a recording has; live, rgbd or stereo.
      sensor: ""
      # Use the IMU, if there is one.
      imu: true
      # A calibration file that overrides the input's own.
      calibration: ""
      # An image that is black where the camera's view is not to be tracked.
      mask: ""
      # The image topic of a bag with several cameras. Empty: find it.
      colour_topic: ""
      # The bag's depth topic. Empty: find it.
      depth_topic: ""
      # Further live cameras, by their topics' prefixes, such as `rear/rear`. A bag's are found.
      more_cameras: ""
      # Use wheel odometry, if there is any.
      wheels: true
      # The wheels' nav_msgs/Odometry. Empty: find it.
      wheel_topic: ""
      # Units per metre in a folder's depth images. 0: TUM's 5000, if that is plausible. From 0 to 65535.
      png_depth_per_m: 0.0
    tracking:
      # Landmarks to keep in view. Fewer is faster. From 100 to 2000.
      features: 400
      # A single camera's height above level ground, for scale. 0: unknown. From 0 to 100.
      camera_height_m: 0.0
      # The rolling shutter's; 0 is global. -1: the input's, or else learnt. From -1 to 100.
      readout_ms: -1.0
      # The share by which the calibration may be off. It widens the covariance. From 0 to 0.2.
      calibration_error: 0.01
      # Depth readings beyond this are ignored. From 0.5 to 100.
      max_depth_m: 10.0
    mask:
      # Weight landmarks by the uncertainty network.
      network: true
      # Weight landmarks by their own record of consistency.
      record: true
      # An ONNX file from `spec-slam train uncertainty`. Empty: the shipped one.
      weights: ""
    backend:
      # Keyframes that each local bundle adjustment moves. From 2 to 50.
      window: 6
      # Recognise places, to close loops and to rejoin the map after being lost.
      close_loops: true
    map:
      # The map to start from. The `backend` node makes it if need be, and keeps it up to date.
      path: ""
      # Find the pose in that map, and leave its file as it is.
      localize: false
      # Where the robot starts in that map: `x, y, yaw` in metres and radians. Empty: find it.
      start_pose: ""
      # Keep each keyframe's picture, for `export --format`. `run` does on videos and pictures.
      pictures: false
    dense:
      # Keep a snapshot of each keyframe in the map, and build a mesh and a grid from them.
      enabled: false
      # Off: only the grid, which is faster and needs no Open3D.
      mesh: true
      # The mesh's resolution. 0: to suit the scene. A large map gets a coarser one. From 0 to 0.5.
      voxel_m: 0.0
      # Tell matte from glossy and mirror-like surfaces, and clean their depth by that.
      finishes: true
      # Find mirrors and panes, and make them walls.
      reflectors: true
      # The occupancy grid's resolution. From 0.02 to 0.5.
      cell_m: 0.05
      # What is lower than this above the floor is no obstacle. From 0.02 to 5.
      min_height_m: 0.08
      # The robot passes under what is higher than this. From 0.1 to 10.
      max_height_m: 1.5
    objects:
      # Keep a snapshot of each keyframe in the map, and find objects in them.
      enabled: false
      # A DETR: its name on the Hugging Face hub, or its folder.
      detector: "facebook/detr-resnet-50"
      # A SAM 2, likewise, to turn boxes into masks. Empty: none.
      segmenter: facebook/sam2.1-hiera-tiny
      # A folder of priors from `spec-slam train shapes`, to add to the shipped ones.
      priors: ""
      # Names such as `chair, cup`: the node takes masks from a topic, and runs no detector.
      classes: ""
    ros:
      # The frame that loop closures keep true.
      map_frame: "map"
      # The frame in which the pose never jumps.
      odom_frame: "odom"
      # The robot's frame. The transform tree says where the camera sits on it.
      base_frame: "base_link"
      # Broadcast odom to the robot, unless another node does.
      publish_odom_tf: true
      # Broadcast map to odom.
      publish_map_tf: true
      # Where the back end writes its map, and trajectories when it stops.
      output_dir: ""
    replay:
      # The recording that the `replay` node plays. `demo` is the simulated room.
      path: ""
      # Speed, relative to the recording's. From 0.01 to 1000.
      rate: 1.0
      # Wait for the tracker after each frame, so that none is lost.
      wait: false
      # How much of the recording's start to skip. From 0 to 1000000.0.
      start_s: 0.0
      # Wait for the `spec_slam/pause` service to be called with false.
      paused: false
      # Start again at the end.
      loop: false
    realsense:
      # Which camera. Empty: the first.
      serial: ""
      # Of the images. From 96 to 4096.
      width: 640
      # Of the images. From 96 to 4096.
      height: 480
      # Frames per second. From 1 to 300.
      fps: 30
      # A recording by the SDK, to play instead of a camera.
      path: ""
    gopro:
      # A video file, a stream's URL or a capture card such as /dev/video0. Empty: webcam mode.
      source: ""
      # HOST or HOST:PORT of the camera, for webcam mode. Empty: the one on USB.
      address: ""
      # The UDP port on which webcam mode's video arrives. From 1 to 65535.
      port: 8554
