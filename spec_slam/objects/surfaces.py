"""An object's mesh, in its own frame."""

import numpy as np
import open3d

from spec_slam.core.geometry import Array
from spec_slam.core.mesh import Mesh
from spec_slam.objects.prior import Prior

_SIDE, _EXTENT, _FACES = 38, 1.08, 2000


def shape_mesh(prior: Prior, code: Array, size_m: Array) -> Mesh:
    step = 2 * _EXTENT / (_SIDE - 1)
    lattice = np.indices((_SIDE,) * 3)[::-1].reshape(3, _SIDE, -1).transpose(1, 2, 0) * step - _EXTENT
    distances = np.array([prior.distances(layer, code) for layer in lattice], np.float32).reshape((_SIDE,) * 3)
    if distances.min() >= 0:
        return Mesh()
    found = open3d.t.geometry.TriangleMesh.create_isosurfaces(
        open3d.core.Tensor(-np.pad(distances, 1, constant_values=step))
    )
    vertices = (found.vertex.positions.numpy() - 1) * step - _EXTENT
    whole = Mesh(vertices * size_m / 2, found.triangle.indices.numpy(), np.zeros(vertices.shape, np.uint8))
    return _from(_as_open3d(whole.without_specks(60)).simplify_quadric_decimation(_FACES))


def cuboid_mesh(size_m: Array) -> Mesh:
    return _from(open3d.geometry.TriangleMesh.create_box(*size_m).translate(-size_m / 2))


def _as_open3d(mesh: Mesh) -> open3d.geometry.TriangleMesh:
    vectors = open3d.utility
    return open3d.geometry.TriangleMesh(
        vectors.Vector3dVector(mesh.vertices_m.astype(float)), vectors.Vector3iVector(mesh.faces)
    )


def _from(mesh: open3d.geometry.TriangleMesh) -> Mesh:
    return Mesh(np.array(mesh.vertices, np.float32), np.array(mesh.triangles, np.int32))
