from dataclasses import replace

import numpy as np
import open3d
import pytest

from floors import speckled_room, true_cache
from scenes import CAMERA, Film
from showroom import centre_of, detected, detections, furnished_film, looking_at, photograph, standing
from spec_slam import Config, Trajectory
from spec_slam.mappers.dense.overlay import with_objects
from spec_slam.mappers.objects.mapper import ObjectMapper
from spec_slam.mappers.objects.prior import load_priors
from spec_slam.mappers.objects.shape.fitting import Fit
from spec_slam.mappers.objects.shape.surfaces import shape_mesh
from spec_slam.training.shapes.procedural import made_up
from spec_slam.types.grid import FREE, OCCUPIED, Grid
from spec_slam.types.objects import PlacedObject, Shape


def filmed_around(meshes, count=18, step_rad=0.09):
    rng, poses = (
        np.random.default_rng(0),
        [looking_at(np.array([0, 0, 0.4]), 2.6, step_rad * at - 0.7, 0.45) for at in range(count)],
    )
    shots = [
        photograph(speckled_room(), meshes, pose, rng, camera=CAMERA, stamp_ns=at * 10**8)
        for at, pose in enumerate(poses)
    ]
    frames, masks = zip(*shots, strict=True)
    return Film(frames, Trajectory(np.array([each.stamp_ns for each in frames]), np.array(poses))), masks


def mapped(film, detect):
    mapper = ObjectMapper(Config().objects, cache := true_cache(film))
    for step in (mapper.glance, mapper.examine):
        for key in cache.poses:
            step(key, detect(3 * key))
    mapper.find_sets()
    seen = [(each, each.sightings[0]) for each in mapper.reports(final=True) if len(each.sightings)]
    poses = (cache.poses[first["snapshot_id"]] @ first["T_camera_object"] for _, first in seen)
    return mapper, [
        PlacedObject(1, Shape.from_bytes(each.shape.tobytes()), pose, each.id)
        for (each, _), pose in zip(seen, poses, strict=True)
    ]


def test_a_row_of_chairs_is_told_apart_and_shares_one_shape():
    chairs = [standing(made_up("chair", 1, np.random.default_rng(1))[0], 1.5, 0, y_m) for y_m in (-0.9, -0.3, 0.3, 0.9)]
    film, masks = filmed_around(chairs)
    found = mapped(film, lambda at: [detected("chair", mask.repeat(2, 0).repeat(2, 1)) for mask in masks[at]])[1]
    centres_m = sorted((each.T_map_object[:3, 3] for each in found), key=lambda centre_m: centre_m[1])
    assert np.array(centres_m) == pytest.approx(np.array([*map(centre_of, chairs)]), abs=0.1)
    assert np.ptp([each.shape.size_m for each in found], axis=0).max() < 0.03


def test_what_gives_no_depth_is_placed_by_its_outlines_and_is_an_obstacle():
    table = furnished_film()[1]["table"]
    film, masks = filmed_around([table], 24)
    blind = [replace(frame, depth_m=frame.depth_m * ~mask) for frame, (mask,) in zip(film.frames, masks, strict=True)]
    (found,) = mapped(replace(film, frames=blind), lambda at: detections({"table": masks[at][0]}))[1]
    assert found.T_map_object[:3, 3] == pytest.approx(centre_of(table), abs=0.15)
    grid = with_objects(Grid(np.full((80, 80), FREE, np.int8), 0.05, np.array([-2.0, -2, 0])), [found], 0.08, 1.5)
    assert grid.at(np.array([centre_of(table), [-1.5, -1.5, 0]])).tolist() == [OCCUPIED, FREE]


def test_only_what_was_taken_away_leaves_the_map():
    film, meshes, masks = furnished_film()
    known = mapped(film, lambda at: detections(masks[at]))[1]
    undetected = mapped(filmed_around([meshes["table"], meshes["crate"]], step_rad=0.04)[0], lambda _: [])[0]
    assert [each.id for each in undetected.departures(known)] == [
        each.key for each in known if each.shape.category == "chair"
    ]


@pytest.mark.parametrize("category", ["chair", "table", "sofa", "cup"])
def test_any_code_gives_one_piece(category):
    prior, rng = load_priors("")[category], np.random.default_rng(0)
    for code in prior.typical_codes[:5] + rng.normal(0, 0.7, (5, 16)):
        mesh = shape_mesh(prior, Fit(np.concatenate([np.zeros(4), prior.log_size_m, code]), 1, 0))
        whole = open3d.geometry.TriangleMesh(
            open3d.utility.Vector3dVector(mesh.vertices_m), open3d.utility.Vector3iVector(mesh.faces)
        )
        assert len(whole.cluster_connected_triangles()[1]) == 1
