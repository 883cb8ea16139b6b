"""Signed distances around a mesh, which need not be watertight: what cannot be seen from outside is inside."""

import numpy as np
import open3d
from scipy.spatial import KDTree

from spec_slam.geometry.poses import Array
from spec_slam.mappers.objects.prior import REACH
from spec_slam.training.shapes.meshes import surface_points
from spec_slam.types.mesh import Mesh

_SKIN = 0.022  # gives a single sheet an inside, and keeps a thin leg whole
# None from below, where many models are open.
_VIEWS = np.array([(np.cos(2.4 * at), np.sin(2.4 * at), np.tan(1.5 * (at / 13) ** 1.5)) for at in range(14)])


def ray_scene(mesh: Mesh) -> open3d.t.geometry.RaycastingScene:
    scene = open3d.t.geometry.RaycastingScene()
    scene.add_triangles(mesh.vertices_m.astype(np.float32), mesh.faces.astype(np.uint32))
    return scene


def is_outside(scene: open3d.t.geometry.RaycastingScene, points: Array) -> Array:
    rays = np.concatenate(np.broadcast_arrays(points[:, None], _VIEWS), axis=2).astype(np.float32)
    return np.asarray(~scene.test_occlusions(rays).numpy().all(1))


def varied(mesh: Mesh, rng: np.random.Generator, warp: float) -> Mesh:
    """Stretched to the box from -1 to 1, perhaps mirrored, and with its inner proportions changed by about `warp`."""
    x, y, z = (mesh.vertices_m / np.abs(mesh.vertices_m).max(0)).T
    across, along, up, taper = warp * rng.uniform(-1, 1, 4)
    x, y = (np.array([x + across * np.sin(np.pi * x) / 2, y + along * (1 - y * y)])) * (1 + taper * z / 2)
    points = np.column_stack([x * rng.choice([-1, 1]), y, z + up * (1 - z * z)])
    return Mesh((2 - 2 * _SKIN) * ((points - points.min(0)) / np.ptp(points, axis=0) - 0.5), mesh.faces)


def distance_samples(mesh: Mesh, count: int, rng: np.random.Generator) -> Array:
    """Rows of x, y, z and distance, mostly near the surface."""
    points = surface_points(mesh, count, rng) + rng.choice([0.02, 0.06, 0.15], (count, 1)) * rng.normal(size=(count, 3))
    points[::5] = rng.uniform(-REACH, REACH, points[::5].shape)
    points, scene = np.clip(points, -REACH, REACH).astype(np.float32), ray_scene(mesh)
    distances, outside = scene.compute_distance(points).numpy(), is_outside(scene, points)
    # Inner faces, which many models have, are no surface; so the way out is measured to the points outside too.
    way_out = KDTree(points[outside]).query(points[~outside])[0]
    distances[~outside] = -np.maximum(distances[~outside], way_out - 0.08)
    return np.column_stack([points, distances - _SKIN]).astype(np.float32)
