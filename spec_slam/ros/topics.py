"""Topic names. All are relative, so that a namespace moves them together."""

CAMERA_PREFIX = "camera/camera"
CAMERA = {
    name: f"{CAMERA_PREFIX}/{topic}"
    for name, topic in {
        "colour": "color/image_raw",
        "colour_info": "color/camera_info",
        "depth": "aligned_depth_to_color/image_raw",
        "raw_depth": "depth/image_rect_raw",
        "left": "infra1/image_rect_raw",
        "left_info": "infra1/camera_info",
        "right": "infra2/image_rect_raw",
        "right_info": "infra2/camera_info",
        "imu": "imu",
        "gyro": "gyro/sample",
        "accel": "accel/sample",
    }.items()
}
TF, TF_STATIC, DIAGNOSTICS, ODOM, INITIAL_POSE = "tf", "tf_static", "diagnostics", "odom", "initialpose"
POSE, PATH, LANDMARKS, GRAPH = "spec_slam/pose", "spec_slam/path", "spec_slam/landmarks", "spec_slam/graph"
OWN_ODOM, STATE, SCAN, OBSTACLES = "spec_slam/odom", "spec_slam/state", "spec_slam/scan", "spec_slam/obstacles"
UNCERTAINTY, OVERLAY = "spec_slam/uncertainty", "spec_slam/overlay"
MAP, MESH, OBJECTS, MASKS = "map", "spec_slam/mesh", "spec_slam/objects", "spec_slam/instance_masks"
FINISHES, REFLECTORS = "spec_slam/finishes", "spec_slam/reflectors"
DEPTH, DEPTH_INFO = "spec_slam/depth/image", "spec_slam/depth/camera_info"
# Between our own nodes.
KEYFRAMES, UPDATES, STATUS = "spec_slam/internal/keyframes", "spec_slam/internal/updates", "spec_slam/internal/status"
FRAMES, DONE = "spec_slam/internal/frames", "spec_slam/internal/done"
NOTES, SNAPSHOT_INDEX = "spec_slam/internal/notes", "spec_slam/internal/snapshot_index"
EXAMINATIONS, REPORTS = "spec_slam/internal/examinations", "spec_slam/internal/reports"
PATCHES, FOUND_REFLECTORS = "spec_slam/internal/patches", "spec_slam/internal/reflectors"
WANTED, SNAPSHOTS = "spec_slam/internal/wanted", "spec_slam/internal/snapshots"
