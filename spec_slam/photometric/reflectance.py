"""The one model of how a surface sends light to the camera: Lambert, plus a GGX lobe weighted by Fresnel.

Each function takes cosines, as numbers or as arrays. The simulator draws with them, and the solvers here invert them.
"""

from typing import TypeVar

import numpy as np

from spec_slam.geometry.poses import Array
from spec_slam.runtime.jit import allocating_kernel

Cosine = TypeVar("Cosine", float, Array)


@allocating_kernel
def lobe(halfway: Cosine, incidence: Cosine, facing: Cosine, roughness: float) -> Cosine:
    """The highlight of a unit light, before Fresnel. The cosines are the normal's with the half-way, light and view."""
    width2 = (0.02 + roughness**2) ** 2
    masking = incidence / ((incidence + 0.1) * (np.abs(facing) + 0.1))
    return 0.25 * width2 / (halfway**2 * (width2 - 1) + 1) ** 2 * masking


@allocating_kernel
def fresnel(facing: Cosine, reflectance: float, roughness: float) -> Cosine:
    """Schlick's, with less rise on a rough surface. `reflectance` is the share that is reflected head-on."""
    return reflectance + (1 - reflectance) * ((1 - facing) ** 5 * (1 - roughness))
