"""Visual SLAM that keeps its place on polished floors, steel, glass and ice."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:
    from spec_slam.api import *  # noqa: F403


def __getattr__(name: str) -> Any:
    """The public names load on first use, so that each process imports only the part that it runs."""
    if name == "__all__" or name[0].isupper() or name in ("calibrated", "go_back", "open_map", "open_recording"):
        return getattr(import_module("spec_slam.api"), name)
    raise AttributeError(f"module 'spec_slam' has no attribute {name!r}")
