"""What `import spec_slam` offers."""

from spec_slam.core.camera import Camera
from spec_slam.core.config import Config
from spec_slam.core.errors import SpecSlamError
from spec_slam.core.frame import Frame, RightImage
from spec_slam.core.imu import Imu
from spec_slam.core.trajectory import Trajectory
from spec_slam.objects.sighting import Detection
from spec_slam.pipeline import Slam
from spec_slam.results import Results
from spec_slam.sources.recognise import open_recording
from spec_slam.tracking.result import State, TrackResult

__all__ = [
    "Camera",
    "Config",
    "Detection",
    "Frame",
    "Imu",
    "Results",
    "RightImage",
    "Slam",
    "SpecSlamError",
    "State",
    "TrackResult",
    "Trajectory",
    "open_recording",
]
