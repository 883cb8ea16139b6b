"""All that the mappers can tell the back end."""

from spec_slam.types.materials import ShinyPatches
from spec_slam.types.objects import Examination, ObjectReport
from spec_slam.types.segments import Reflectors

Finding = Examination | ObjectReport | ShinyPatches | Reflectors
