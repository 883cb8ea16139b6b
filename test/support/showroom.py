"""Snapshots of meshes that stand on a floor, as the simulator's sensors give them."""

from functools import cache

import numpy as np
import open3d
import trimesh
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from floors import speckled_room
from scenes import CAMERA as SMALL
from scenes import Film
from spec_slam import Camera, Frame, Trajectory
from spec_slam.geometry.poses import T_BODY_OPTICAL, about_z, make_pose
from spec_slam.mappers.objects.sighting import Detection
from spec_slam.simulation.raycast import Layers, render
from spec_slam.simulation.sensors import ColourSensor, DepthSensor, metered_exposure
from spec_slam.training.shapes.meshes import surface_points
from spec_slam.training.shapes.procedural import made_up
from spec_slam.training.shapes.samples import is_outside, ray_scene
from spec_slam.types.mesh import Mesh

CAMERA = Camera(640, 480, 500.0, 500.0, 319.5, 239.5)


def standing(mesh, heading_rad, x_m=0.0, y_m=0.0):
    vertices_m = mesh.vertices_m @ about_z(heading_rad).T
    return Mesh(vertices_m + np.array([x_m, y_m, -vertices_m[:, 2].min()]), mesh.faces)


def looking_at(target_m, range_m, bearing_rad, pitch_rad):
    rotation = Rotation.from_euler("ZY", [bearing_rad, pitch_rad]).as_matrix()
    return make_pose(rotation, target_m - range_m * rotation[:, 0]) @ T_BODY_OPTICAL


def photograph(scene, meshes, pose, rng, reflectance=0.0, camera=CAMERA, stamp_ns=1):
    """A frame, and each mesh's mask. The meshes mirror the room once, as the ray caster's own shapes do."""
    rays = camera.pixel_rays()
    layers, directions, masks = render(scene, rays, pose), rays @ pose[:3, :3].T, []
    layers = Layers(*(layer.copy() for layer in vars(layers).values()))
    for mesh in meshes:
        hit = ray_scene(mesh).cast_rays(
            open3d.core.Tensor(np.dstack([0 * rays + pose[:3, 3], directions]).astype("f4"))
        )
        depth_m = hit["t_hit"].numpy()
        mask = depth_m < layers.depth_m
        masks = [earlier & ~mask for earlier in masks] + [mask]
        views = directions[mask] / np.linalg.norm(directions[mask], axis=1, keepdims=True)
        normals = hit["primitive_normals"].numpy()[mask]
        normals *= -np.sign((normals * views).sum(1, keepdims=True))
        facing = -(normals * views).sum(1)
        fresnel = (reflectance + (1 - reflectance) * (1 - facing) ** 5)[:, None] * (reflectance > 0)
        layers.diffuse[mask] = (1 - fresnel) * np.median(layers.diffuse) * (1 + 0.5 * normals @ [0.3, 0.2, 1])[:, None]
        layers.specular[mask] = fresnel * _surroundings(scene, mesh, views + 2 * facing[:, None] * normals)
        layers.depth_m[mask], layers.facing[mask] = depth_m[mask], facing
        layers.roughness[mask], layers.bend[mask] = 0.05, 1
    exposure, sensor = metered_exposure(layers), ColourSensor()
    image = sensor.capture(sensor.spread(exposure * (layers.diffuse + layers.specular)), rng)
    return Frame(stamp_ns, image, DepthSensor().capture(layers, exposure, rng), camera), masks


def _surroundings(scene, mesh, directions):
    """The room's light from these directions, at the mesh's centre."""
    turn, rise = np.meshgrid(np.linspace(-np.pi, np.pi, 128), np.linspace(-1.5, 1.5, 64))
    sphere = np.dstack([np.cos(turn) * np.cos(rise), np.sin(turn) * np.cos(rise), np.sin(rise)])
    light = render(scene, sphere[:, ::-1].copy(), make_pose(np.eye(3), mesh.vertices_m.mean(0))).diffuse[:, ::-1]
    rows = np.clip((np.arcsin(directions[:, 2].clip(-1, 1)) + 1.5) / 3 * 63, 0, 63).astype(int)
    return light[rows, ((np.arctan2(directions[:, 1], directions[:, 0]) / np.pi + 1) * 63.5).astype(int)]


def detected(category, mask, masked=True):
    rows, columns = np.nonzero(mask)
    box_px = (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1) if len(rows) else (0, 0, 0, 0)
    return Detection(category, 0.95, box_px, mask if masked else None)


def outer_points(mesh, rng, count=10_000):
    """Without the inner faces that many models have, and without the underside that the floor hides."""
    points_m, scene = surface_points(mesh, 3 * count // 2, rng), ray_scene(mesh)
    step_m = 0.004 * np.ptp(mesh.vertices_m, axis=0).max() * np.array([0.6, 0.8, 1])
    return points_m[is_outside(scene, points_m + step_m) | is_outside(scene, points_m - step_m)][:count]


def chamfer(a_m, b_m):
    """The mean distance from each set to the other, averaged; and the same of squared distances, as DeepSDF has it."""
    distances_m = KDTree(a_m).query(b_m)[0], KDTree(b_m).query(a_m)[0]
    return np.mean([each.mean() for each in distances_m]), np.mean([(each**2).mean() for each in distances_m])


@cache
def furnished_film(frame_count=24):
    """An arc around a chair, a table and a crate: the film, their meshes, and their masks in each frame."""
    rng, scene, frames, poses, masks = np.random.default_rng(0), speckled_room(), [], [], []
    crate = trimesh.creation.box([0.5, 0.3, 0.4])
    meshes = {
        "chair": standing(made_up("chair", 1, rng)[0], 0.6, 0.2, -0.9),
        "table": standing(made_up("table", 1, np.random.default_rng(3))[0], 0.2, 0.3, 0.5),
        "crate": standing(Mesh(crate.vertices, crate.faces), 0.3, -0.7, -0.3),
    }
    for step in range(frame_count):
        poses.append(looking_at(np.array([0, 0, 0.4]), 2.9, 0.04 * step - 0.45, 0.45))
        frame, shown = photograph(
            scene, list(meshes.values()), poses[-1], rng, camera=SMALL, stamp_ns=(1 + step) * 10**8
        )
        frames.append(frame)
        masks.append(dict(zip(meshes, shown, strict=True)))
    return Film(frames, Trajectory(np.array([frame.stamp_ns for frame in frames]), np.array(poses))), meshes, masks


def detections(masks, masked=True):
    """As in a snapshot's colour image, which is twice the size."""
    return [detected(name, mask.repeat(2, 0).repeat(2, 1), masked) for name, mask in masks.items()]


def centre_of(mesh):
    return (mesh.vertices_m.min(0) + mesh.vertices_m.max(0)) / 2
