"""What `import spec_slam` offers."""

from spec_slam.backend.map.saved_map import SavedMap, open_map
from spec_slam.config import Config
from spec_slam.errors import SpecSlamError
from spec_slam.frontend.result import State, TrackResult
from spec_slam.geometry.camera import Camera
from spec_slam.io.recognise import open_recording
from spec_slam.mappers.objects.sighting import Detection
from spec_slam.session.results import Results
from spec_slam.session.slam import Slam
from spec_slam.session.survey import calibrated, go_back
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
    "SavedMap",
    "Slam",
    "SpecSlamError",
    "State",
    "TrackResult",
    "Trajectory",
    "calibrated",
    "go_back",
    "open_map",
    "open_recording",
]
