"""All that the mappers can tell the back end."""

from spec_slam.types.materials import ShinyPatches
from spec_slam.types.objects import Examination, ObjectReport

Finding = Examination | ObjectReport | ShinyPatches
