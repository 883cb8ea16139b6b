"""What the ray caster draws. The world has z up, with the floor at z = 0."""

from dataclasses import dataclass, field, replace

import numpy as np

from spec_slam.geometry.poses import Array

BOX, ELLIPSOID, CYLINDER = range(3)

SURFACE = np.dtype(
    [
        ("kind", "i8"),
        ("centre_m", "f8", 3),
        ("half_size_m", "f8", 3),
        ("yaw_cos_sin", "f8", 2),
        ("texture", "i8"),
        ("texture_span_m", "f8"),
        ("texture_contrast", "f8"),
        ("tint", "f8", 3),
        ("emission", "f8"),
        ("reflectance", "f8"),  # seen head-on; 0 is matte
        ("metal", "f8"),  # 1 colours reflections with the texture
        ("roughness", "f8"),
        ("wave_slope", "f8"),
        ("wave_length_m", "f8"),
        ("dry_share", "f8"),  # above 0, the gloss comes in puddles
    ]
)


@dataclass(frozen=True)
class Scene:
    surfaces: Array
    """Of SURFACE. The first six close the room: -x, +x, -y, +y, floor, ceiling."""
    room_size_m: Array
    """The room is centred on x = y = 0."""
    atlas: Array
    lights: Array
    """Rows of position and RGB power. Only the first casts shadows."""
    ambient: float
    headlamp_power: float = 0.0
    panes: Array = field(default_factory=lambda: np.zeros(0, SURFACE))
    """Clear glass. It reflects as its surfaces say, and lets the rest through."""
    people: Array = field(default_factory=lambda: np.zeros(0, SURFACE))
    velocities_m_s: Array = field(default_factory=lambda: np.zeros((0, 3)))
    """Of each of the people's surfaces."""

    def at(self, time_s: float) -> "Scene":
        """With the people where they are then, among the other surfaces."""
        people = self.people.copy()
        people["centre_m"] += time_s * self.velocities_m_s
        return replace(self, surfaces=np.concatenate([self.surfaces, people]))
