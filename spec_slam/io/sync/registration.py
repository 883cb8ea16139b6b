"""Redraws a depth image as the colour camera would have seen it."""

import numpy as np

from spec_slam.geometry.camera import Camera
from spec_slam.geometry.lenses import pixel_of
from spec_slam.geometry.poses import Array
from spec_slam.runtime.jit import allocating_kernel


class Registration:
    def __init__(self, depth_camera: Camera, camera: Camera, T_camera_depth: Array) -> None:
        self._camera, self._shift_m = camera, T_camera_depth[:3, 3].copy()
        self._sights = (depth_camera.pixel_rays() @ T_camera_depth[:3, :3].T).astype(np.float32)
        self._half_px = 0.55 * max(1.0, camera.focal_px / depth_camera.focal_px)
        self.depth_shape = depth_camera.height, depth_camera.width

    def apply(self, depth_m: Array) -> Array:
        out = np.zeros((self._camera.height, self._camera.width), np.float32)
        depth_m = np.require(depth_m, np.float32, ["C", "W"])
        _splat(
            depth_m,
            self._sights,
            self._shift_m,
            self._camera.parameters,
            self._camera.widest_ray_squared,
            self._half_px,
            out,
        )
        return out


@allocating_kernel
def _splat(
    depth_m: Array, sights: Array, shift_m: Array, lens: Array, widest_ray_squared: float, half_px: float, out: Array
) -> None:
    """Each reading covers its own footprint, and the nearest wins."""
    for row in range(depth_m.shape[0]):
        for column in range(depth_m.shape[1]):
            reading = depth_m[row, column]
            z = reading * sights[row, column, 2] + shift_m[2]
            x = (reading * sights[row, column, 0] + shift_m[0]) / z
            y = (reading * sights[row, column, 1] + shift_m[1]) / z
            if not (reading > 0 and z > 0 and x * x + y * y < widest_ray_squared):
                continue
            u, v = pixel_of(x, y, lens)
            for down in range(max(int(v - half_px + 1), 0), min(int(v + half_px + 1), out.shape[0])):
                for across in range(max(int(u - half_px + 1), 0), min(int(u + half_px + 1), out.shape[1])):
                    if out[down, across] == 0 or z < out[down, across]:
                        out[down, across] = z
