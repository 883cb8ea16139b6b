"""Topic names. All are relative, so that a namespace moves them together."""

from spec_slam.sources import assembler

CAMERA = {
    assembler.COLOUR: "camera/camera/color/image_raw",
    assembler.COLOUR_INFO: "camera/camera/color/camera_info",
    assembler.DEPTH: "camera/camera/aligned_depth_to_color/image_raw",
}
INITIAL_POSE = "initialpose"
TF, TF_STATIC, DIAGNOSTICS, ODOM = "tf", "tf_static", "diagnostics", "odom"
POSE, PATH, LANDMARKS, GRAPH = "spec_slam/pose", "spec_slam/path", "spec_slam/landmarks", "spec_slam/graph"
UNCERTAINTY, OVERLAY = "spec_slam/uncertainty", "spec_slam/overlay"
# Between our own nodes.
KEYFRAMES, UPDATES = "spec_slam/internal/keyframes", "spec_slam/internal/updates"
STATUS = "spec_slam/internal/status"
FRAMES, DONE = "spec_slam/internal/frames", "spec_slam/internal/done"
