"""A coloured triangle mesh, and its coarser copy for display."""

from dataclasses import dataclass, field

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from spec_slam.geometry.poses import Array
from spec_slam.types.materials import FINISH_RGB


@dataclass(frozen=True)
class Mesh:
    vertices_m: Array = field(default_factory=lambda: np.zeros((0, 3), np.float32))
    faces: Array = field(default_factory=lambda: np.zeros((0, 3), np.int32))
    """Anticlockwise, seen from outside."""
    rgb: Array = field(default_factory=lambda: np.zeros((0, 3), np.uint8))
    finishes: Array | None = None
    """Of each vertex, as in types.materials."""
    confidences: Array | None = None

    @classmethod
    def joined(cls, meshes: list["Mesh"]) -> "Mesh":
        firsts = np.cumsum([0, *(len(mesh.vertices_m) for mesh in meshes)])
        faces = np.vstack([mesh.faces + first for mesh, first in zip(meshes, firsts, strict=False)])
        return cls(np.vstack([mesh.vertices_m for mesh in meshes]), faces, np.vstack([mesh.rgb for mesh in meshes]))

    def by_finish(self) -> "Mesh":
        """In its finishes' colours."""
        return self if self.finishes is None else Mesh(self.vertices_m, self.faces, FINISH_RGB[self.finishes])

    def without_specks(self, least_faces: int) -> "Mesh":
        count = len(self.vertices_m)
        edges = np.ones(2 * len(self.faces), bool), (self.faces[:, 0].repeat(2), self.faces[:, 1:].ravel())
        pieces = connected_components(coo_array(edges, (count, count)), directed=False)[1]
        kept = (np.bincount(pieces[self.faces[:, 0]], minlength=count) >= least_faces)[pieces]
        faces = (kept.cumsum(dtype=np.int32) - 1)[self.faces[kept[self.faces[:, 0]]]]
        return Mesh(self.vertices_m[kept], faces, self.rgb[kept])

    def coarsened(self, most_faces: int) -> "Mesh":
        """Vertices that share a cell become one. The cell is sized for about `most_faces`, given even triangles."""
        if len(self.faces) <= most_faces:
            return self
        a, b, c = self.vertices_m[self.faces[:: len(self.faces) // 1000 + 1]].transpose(1, 0, 2)
        area_m2 = np.linalg.norm(np.cross(b - a, c - a), axis=1).mean() / 2 * len(self.faces)
        groups = cell_groups(self.vertices_m - self.vertices_m.min(0), np.sqrt(3 * area_m2 / most_faces))
        faces = groups.astype(np.int32)[self.faces]
        faces = faces[(faces[:, 0] != faces[:, 1]) & (faces[:, 1] != faces[:, 2]) & (faces[:, 2] != faces[:, 0])]
        vertices_m, rgb = (group_means(groups, each).astype(each.dtype) for each in (self.vertices_m, self.rgb))
        return Mesh(vertices_m, faces, rgb)


def cell_groups(offsets_m: Array, side_m: float) -> Array:
    """A number for each point, from 0 up, which those in one cube share. No coordinate may be negative."""
    cells = (offsets_m / side_m).astype(np.int64)
    return np.unique(cells @ [1 << 40, 1 << 20, 1], return_inverse=True)[1]


def group_means(groups: Array, rows: Array) -> Array:
    return np.column_stack([np.bincount(groups, column) for column in rows.T]) / np.bincount(groups)[:, None]
