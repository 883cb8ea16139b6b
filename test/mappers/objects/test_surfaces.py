from dataclasses import replace

import numpy as np
import pytest
import trimesh
from scipy.spatial import KDTree

from floors import snapshot_of, speckled_room
from scenes import CAMERA
from showroom import detected, looking_at, outer_points, photograph, standing
from spec_slam.geometry.poses import transform
from spec_slam.mappers.objects.outline import outline_of
from spec_slam.mappers.objects.prior import load_priors
from spec_slam.mappers.objects.shape.evidence import Evidence
from spec_slam.mappers.objects.shape.fitting import Fitter
from spec_slam.mappers.objects.shape.free_space import UNBOUNDED, FreeSpace
from spec_slam.mappers.objects.shape.surfaces import shape_mesh
from spec_slam.mappers.objects.sighting import Readings, sight
from spec_slam.types.mesh import Mesh

TABLE = load_priors("")["table"]


def boards(*bounds_m):
    whole = trimesh.util.concatenate([trimesh.creation.box(bounds=np.reshape(each, (2, 3))) for each in bounds_m])
    return standing(Mesh(whole.vertices, whole.faces), 0.0)


def evidence_of(mesh):
    rng, poses, sightings = np.random.default_rng(0), {}, []
    for view in range(3):
        poses[view] = looking_at(mesh.vertices_m.mean(0), 2.0, 1.1 + 0.25 * view, 0.4)
        frame, (mask,) = photograph(speckled_room(), [mesh], poses[view], rng)
        readings, detection = Readings(snapshot_of(frame)), detected("table", mask)
        sightings.append(sight(view, detection, outline_of(detection, [], readings), readings))
    return Evidence.of(sightings, poses)


def test_a_shape_that_the_prior_never_met_is_mended():
    zigzag = boards(
        (-0.6, -0.35, 0.7, 0.6, 0.35, 0.75),
        (0.3, -0.35, 0.35, 0.35, 0.35, 0.7),
        (-0.35, -0.35, 0.3, 0.35, 0.35, 0.35),
        (-0.35, -0.35, 0, -0.3, 0.35, 0.3),
    )
    evidence, rng = evidence_of(zigzag), np.random.default_rng(0)
    fit, truth_m = Fitter(TABLE, evidence).fit(), outer_points(zigzag, rng)
    plain_m, mended_m = (
        transform(fit.T_map_object, outer_points(shape_mesh(TABLE, fit, each), rng)) for each in (None, evidence)
    )
    assert KDTree(truth_m).query(mended_m)[0].mean() < 0.9 * KDTree(truth_m).query(plain_m)[0].mean()
    assert KDTree(mended_m).query(truth_m)[0].mean() < 0.9 * KDTree(plain_m).query(truth_m)[0].mean()
    nothing = FreeSpace.of(CAMERA, np.full((240, 320), 50.0), np.array([[0, 0], [320, 240]]))
    afar = np.linalg.inv(looking_at(np.zeros(3), 5.0, 0.0, 0.4))
    assert not len(shape_mesh(TABLE, fit, replace(evidence, free_spaces=[(nothing, afar)])).faces)


def test_an_unusually_low_thing_stands_on_the_floor_that_it_touches():
    legs = [(x, y, 0, x + 0.06, y + 0.06, 0.22) for x in (-0.5, 0.44) for y in (-0.3, 0.24)]
    fit = Fitter(TABLE, evidence_of(boards((-0.5, -0.3, 0.22, 0.5, 0.3, 0.26), *legs))).fit()
    assert fit.state[2] - fit.size_m[2] / 2 == pytest.approx(0, abs=0.02)


def test_only_space_in_front_of_a_reading_is_surely_empty():
    ends = np.full((240, 320), 2.0)
    ends[:, 200:], ends[:, :120] = UNBOUNDED, 0
    free_space, rays = FreeSpace.of(CAMERA, ends, np.array([[80, 60], [240, 180]])), CAMERA.pixel_rays()[120]
    points = np.array([rays[160], 3 * rays[160], -rays[160], rays[220], rays[100], rays[310]])
    assert free_space.votes(points).tolist() == [1, 0, 0, 0.5, 0, 0]
