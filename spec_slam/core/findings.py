"""All that the mappers can tell the back end."""

from spec_slam.core.objects import Examination, ObjectReport
from spec_slam.core.patches import ShinyPatches

Finding = Examination | ObjectReport | ShinyPatches
