from dataclasses import replace

import numpy as np
import pytest

from floors import snapshot_of, true_cache
from showroom import centre_of, chamfer, detected, detections, furnished_film, outer_points
from spec_slam import Config
from spec_slam.errors import ConfigError
from spec_slam.geometry.poses import transform
from spec_slam.mappers.objects.mapper import ObjectMapper
from spec_slam.mappers.objects.prior import SHIPPED, load_priors
from spec_slam.types.mesh import Mesh
from spec_slam.types.objects import Shape


def found_in(cache, detect):
    """By category: the shape and T_map_object."""
    mapper, found = ObjectMapper(Config().objects, cache), {}
    for key in cache.poses:
        mapper.examine(key, detect(3 * key))
    for report in mapper.reports(final=True):
        if len(report.sightings):
            shape, seen = Shape.from_bytes(report.shape.tobytes()), report.sightings
            assert shape.category not in found
            poses = np.array([cache.poses[key] for key in seen["snapshot_id"]]) @ seen["T_camera_object"]
            found[shape.category] = shape, poses.mean(0)
    return found


def test_the_shipped_priors_are_small_and_their_gradients_right():
    priors, rng = load_priors(""), np.random.default_rng(0)
    assert set(priors) == {"chair", "table", "sofa", "bottle", "cup", "bowl", "car"}
    assert sum(path.stat().st_size for path in SHIPPED.iterdir()) < 10e6
    for prior in priors.values():
        points, code, step = rng.uniform(-1.4, 1.4, (200, 3)), rng.normal(size=16), 1e-3 * rng.normal(size=19)
        distances, *gradients = prior.linearised(points, code)
        change = prior.distances(points + step[:3], code + step[3:]) - distances
        assert np.median(np.abs(np.hstack(gradients) @ step - change)) < 0.03 * np.median(np.abs(change))


@pytest.mark.parametrize("masked", [True, False])
def test_each_object_is_found_once_in_its_place_and_one_without_a_prior_is_boxed(masked):
    (film, meshes, masks), rng = furnished_film(), np.random.default_rng(0)
    found = found_in(true_cache(film), lambda index: detections(masks[index], masked))
    assert set(found) == set(meshes)
    for name, (shape, pose) in found.items():
        size_m, ours = (
            np.ptp(meshes[name].vertices_m, axis=0).max(),
            Mesh(transform(pose, shape.vertices_m), shape.faces),
        )
        assert np.linalg.norm(centre_of(ours) - centre_of(meshes[name])) < 0.1 * size_m
        assert chamfer(outer_points(ours, rng, 3000), outer_points(meshes[name], rng, 3000))[0] < 0.07 * size_m
    assert len(found["crate"][0].faces) == 12


def test_a_few_landmarks_in_another_unit_are_enough():
    (film, meshes, masks), rng = furnished_film(), np.random.default_rng(0)
    cache = true_cache(film)
    for key, frame in enumerate(film.frames[::3]):
        rows, columns = rng.permutation(np.argwhere(masks[3 * key]["chair"] & (frame.depth_m > 0)))[:12].T
        landmarks = (frame.camera.pixel_rays() * frame.depth_m[..., None])[rows, columns] / 2.5
        cache.snapshots[key], cache.units_m[key] = snapshot_of(replace(frame, depth_m=None), landmarks=landmarks), 2.5
    shape, pose = found_in(cache, lambda index: detections(masks[index])[:1])["chair"]
    assert pose[:3, 3] == pytest.approx(centre_of(meshes["chair"]), abs=0.12)
    assert shape.size_m[2] == pytest.approx(np.ptp(meshes["chair"].vertices_m[:, 2]), rel=0.2)


def test_what_has_no_outline_or_depth_to_go_by_or_fits_poorly_is_left_out():
    film, _, masks = furnished_film()
    frames = [
        replace(frame, depth_m=frame.depth_m * ~shown["crate"]) for frame, shown in zip(film.frames, masks, strict=True)
    ]

    def detect(index):
        chair, table, crate = detections(masks[index])
        beyond = crate._replace(box_px=(-50, -50, -10, -10), mask=None)
        return [
            chair,
            table._replace(category="cup"),
            crate._replace(mask=None),
            detected("sofa", 0 * chair.mask),
            beyond,
        ]

    assert set(found_in(true_cache(replace(film, frames=frames)), detect)) == {"chair"}


def test_a_file_that_is_no_prior_is_named(tmp_path):
    with pytest.raises(ConfigError, match="expected a folder"):
        load_priors(str(tmp_path))
    (tmp_path / "lamp.npz").write_text("lamp")
    with pytest.raises(ConfigError, match=r"lamp\.npz is not a prior"):
        load_priors(str(tmp_path))
