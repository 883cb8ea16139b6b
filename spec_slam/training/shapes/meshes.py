"""Reads a category's meshes, and turns them so that they all face one way."""

import logging
from pathlib import Path

import cv2
import numpy as np
import trimesh
from scipy.ndimage import gaussian_filter

from spec_slam.errors import InputError
from spec_slam.geometry.poses import Array, about_z
from spec_slam.types.mesh import Mesh

_log = logging.getLogger(__name__)

_SUFFIXES = (".obj", ".ply", ".glb", ".npz")
_Y_UP_TO_Z_UP = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]])
_CELLS, _ALIKE = 12, 0.85


def mesh_files(folder: Path) -> list[Path]:
    files = sorted(path for path in folder.rglob("*") if path.suffix.lower() in _SUFFIXES)
    if not files:
        raise InputError(f"{folder} has no meshes; expected a folder of OBJ, PLY or GLB files")
    return files


def read_meshes(files: list[Path], up: str) -> list[Mesh]:
    """With z up, centred on their boxes. Unreadable ones are named and skipped."""
    meshes = []
    for path in files:
        try:
            found = (
                trimesh.Trimesh(**np.load(path))
                if path.suffix == ".npz"
                else trimesh.load_mesh(path, skip_materials=True)
            )
            if not (found.area > 0 and found.extents.min() > 1e-3 * found.extents.max()):
                raise ValueError("it has no faces, or is flat")
        except Exception as error:  # trimesh's loaders share no narrower base
            _log.warning("skipped %s: %s", path, error)
            continue
        meshes.append(centred(found.vertices @ (_Y_UP_TO_Z_UP.T if up == "y" else np.eye(3)), found.faces))
    if not meshes:
        raise InputError(f"none of the {len(files)} meshes can be read")
    return meshes


def centred(vertices_m: Array, faces: Array) -> Mesh:
    return Mesh(
        np.asarray(vertices_m - (vertices_m.min(0) + vertices_m.max(0)) / 2, np.float32), np.asarray(faces, np.int32)
    )


def surface_points(mesh: Mesh, count: int, rng: np.random.Generator) -> Array:
    surface = trimesh.Trimesh(mesh.vertices_m, mesh.faces, process=False)
    return np.asarray(trimesh.sample.sample_surface(surface, count, seed=int(rng.integers(1 << 31)))[0])


def aligned(meshes: list[Mesh], rng: np.random.Generator) -> list[Mesh]:
    """Squared up with the axes, then each given the quarter turn that makes it most like the rest."""
    choices = [[_turned(mesh, _squaring_rad(mesh) + quarter * np.pi / 2) for quarter in range(4)] for mesh in meshes]
    signatures = np.array([[_signature(mesh, rng) for mesh in turns] for turns in choices])
    chosen = np.zeros(len(meshes), int)
    for _ in range(3):
        for at, own in enumerate(signatures):
            others = np.delete(signatures[np.arange(len(signatures)), chosen], at, axis=0)
            chosen[at] = (own @ others.sum(0) * [1.01, 1, 1, 1]).argmax()
    return [turns[quarter] for turns, quarter in zip(choices, chosen, strict=True)]


def symmetry_of(meshes: list[Mesh], rng: np.random.Generator) -> int:
    """What most of them have: 0 if round, 2 if a half turn changes nothing, else 1."""
    eighth, half = (
        np.median(
            [
                _signature(mesh, rng, stretched=False) @ _signature(_turned(mesh, turn_rad), rng, stretched=False)
                for mesh in meshes
            ]
        )
        for turn_rad in (np.pi / 4, np.pi)
    )
    return 0 if min(eighth, half) > _ALIKE else 2 if half > _ALIKE else 1


def _turned(mesh: Mesh, turn_rad: float) -> Mesh:
    return centred(mesh.vertices_m @ about_z(turn_rad).T, mesh.faces)


def _squaring_rad(mesh: Mesh) -> float:
    """None, unless that makes its footprint clearly smaller."""
    _, sides_m, degrees = cv2.minAreaRect(np.ascontiguousarray(mesh.vertices_m[:, :2]))
    return -np.radians(degrees) if np.prod(sides_m) < 0.8 * np.ptp(mesh.vertices_m[:, :2], axis=0).prod() else 0.0


def _signature(mesh: Mesh, rng: np.random.Generator, stretched: bool = True) -> Array:
    """Where its surface is, as a unit vector. The footprint keeps its proportions."""
    points = surface_points(mesh, 4000, rng)
    half_m = np.abs(points).max(0)
    half_m[:2] = half_m[:2].max() if stretched else np.linalg.norm(points[:, :2], axis=1).max()
    signature = np.sqrt(gaussian_filter(np.histogramdd(points / half_m, _CELLS, [(-1, 1)] * 3)[0], 0.5)).ravel()
    return (signature - signature.mean()) / np.linalg.norm(signature - signature.mean())
