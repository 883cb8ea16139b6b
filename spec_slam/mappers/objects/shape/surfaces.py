"""An object's mesh, in its own frame."""

import numpy as np
import open3d
from scipy.ndimage import binary_dilation, binary_fill_holes, label
from scipy.spatial import KDTree

from spec_slam.geometry.poses import Array, transform
from spec_slam.mappers.objects.prior import Prior
from spec_slam.mappers.objects.shape.evidence import Evidence
from spec_slam.mappers.objects.shape.fitting import Fit
from spec_slam.mappers.objects.shape.terms import CODE
from spec_slam.types.mesh import Mesh

_SIDE, _EXTENT, _FACES = 38, 1.08, 2000
_SPECK = 6  # cells of a part, for each cell of the gap to it
_MENDABLE = 0.012  # noise, as a share of the size, above which mending would only make the surface lumpy
_STEP = 2 * _EXTENT / (_SIDE - 1)
_RADIUS, _ASYMMETRY = 0.9 * _STEP, 0.5 * _STEP


def shape_mesh(prior: Prior, fit: Fit, evidence: Evidence | None = None) -> Mesh:
    """With `evidence`, what the code cannot express is mended."""
    lattice = np.indices((_SIDE,) * 3)[::-1].reshape(3, -1).T * _STEP - _EXTENT
    distances = np.concatenate([prior.distances(layer, fit.state[CODE]) for layer in np.split(lattice, _SIDE)])
    if evidence and np.median(evidence.sigmas_m) < _MENDABLE * fit.size_m.max() and fit.explained < 0.97:
        distances = _mended(lattice, distances, prior, fit, evidence)
    distances = distances.astype(np.float32).reshape((_SIDE,) * 3)
    if distances.min() >= 0:
        return Mesh()
    distances = _in_one_piece(distances)
    found = open3d.t.geometry.TriangleMesh.create_isosurfaces(
        open3d.core.Tensor(-np.pad(distances, 1, constant_values=_STEP))
    )
    vertices = (found.vertex.positions.numpy() - 1) * _STEP - _EXTENT
    whole = Mesh(vertices * fit.size_m / 2, found.triangle.indices.numpy(), np.zeros(vertices.shape, np.uint8))
    return _from(_as_open3d(whole).simplify_quadric_decimation(_FACES))


def cuboid_mesh(size_m: Array) -> Mesh:
    return _from(open3d.geometry.TriangleMesh.create_box(*size_m).translate(-size_m / 2))


def _mended(lattice: Array, distances: Array, prior: Prior, fit: Fit, evidence: Evidence) -> Array:
    """Points that the shape misses are added, and mirrored if it is symmetric. What was seen through is cut away."""
    T_map_box = fit.T_map_object * [*fit.size_m / 2, 1]
    points = transform(np.linalg.inv(T_map_box), evidence.points_m)
    mirrored = points * [-1, 1, 1]
    gaps, mirrored_gaps = (prior.distances(each, fit.state[CODE]) for each in (points, mirrored))
    is_symmetric = np.abs(gaps - mirrored_gaps).mean() < _ASYMMETRY
    points = np.vstack([points[gaps > 0], mirrored[is_symmetric & (mirrored_gaps > 0)]])
    points = points[~evidence.is_empty(transform(T_map_box, points))]
    distances = np.minimum(distances, KDTree(points).query(lattice, distance_upper_bound=2 * _STEP)[0] - _RADIUS)
    inside = np.flatnonzero(distances < 0)
    distances[inside[evidence.is_empty(transform(T_map_box, lattice[inside]))]] = _STEP / 2
    return distances


def _in_one_piece(distances: Array) -> Array:
    """Specks go, and so do hollows. A larger part is joined to the rest by a strut, as a leg is that broke in two."""
    distances = np.where(binary_fill_holes(distances < 0), np.minimum(distances, -1e-4), distances)
    pieces = label(distances < 0)[0]
    sizes = np.bincount(pieces.ravel())[1:]
    body, *others = 1 + np.argsort(-sizes, kind="stable")
    is_joined = pieces == body
    for piece in others:
        own, joined = np.argwhere(pieces == piece), np.argwhere(is_joined)
        gaps, nearest = KDTree(joined).query(own)
        if len(own) < _SPECK * gaps.min():
            distances[pieces == piece] = _STEP / 2
            continue
        strut = np.zeros_like(is_joined)
        strut[
            tuple(np.linspace(own[gaps.argmin()], joined[nearest[gaps.argmin()]], 2 * _SIDE).round().astype(int).T)
        ] = True
        is_joined |= (strut := binary_dilation(strut)) | (pieces == piece)
        distances[strut] = np.minimum(distances[strut], -_STEP / 8)
    return distances


def _as_open3d(mesh: Mesh) -> open3d.geometry.TriangleMesh:
    vectors = open3d.utility
    return open3d.geometry.TriangleMesh(
        vectors.Vector3dVector(mesh.vertices_m.astype(float)), vectors.Vector3iVector(mesh.faces)
    )


def _from(mesh: open3d.geometry.TriangleMesh) -> Mesh:
    return Mesh(np.array(mesh.vertices, np.float32), np.array(mesh.triangles, np.int32))
