"""What `import spec_slam` offers."""

from spec_slam.config import Config
from spec_slam.errors import SpecSlamError
from spec_slam.frontend.result import State, TrackResult
from spec_slam.geometry.camera import Camera
from spec_slam.io.recognise import open_recording
from spec_slam.mappers.objects.sighting import Detection
from spec_slam.session.results import Results
from spec_slam.session.slam import Slam
from spec_slam.types.frame import Frame, RightImage
from spec_slam.types.imu import Imu
from spec_slam.types.trajectory import Trajectory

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
