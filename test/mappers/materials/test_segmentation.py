import numpy as np
import pytest

from floors import DENSE, Mapped, true_cache
from scenes import Run, filmed
from spec_slam.backend.map.map_file import MapWriter, read_map
from spec_slam.backend.map.materials import placed_patches
from spec_slam.backend.map.snapshots import snapshot_index
from spec_slam.geometry.poses import invert, transform
from spec_slam.mappers.dense.scan import clean
from spec_slam.mappers.materials.segmentation import segment
from spec_slam.types.materials import MATTE, MIRROR, PATCH, ShinyPatches
from spec_slam.types.segments import no_segments
from spec_slam.uncertainty.trust import sensor_depth_applies


@pytest.mark.parametrize("glossy", [False, True])
def test_a_polished_floor_is_told_from_its_matte_twin(glossy):
    mapped = Mapped(true_cache(filmed(3, glossy, 60, rate_hz=7.5)))
    mesh = mapped.mapper.mesh()
    mesh = segment(mesh, mapped.cache, mapped.mapper.voxel_m).applied_to(mesh)
    on_floor = np.abs(mesh.vertices_m[:, 2]) < 0.03
    assert ((mesh.finishes[on_floor] > MATTE) == glossy).mean() > 0.8
    assert 0.5 < mesh.confidences[on_floor].mean() <= 1


def test_a_mirror_is_kept_in_the_map_and_its_landmarks_lose_their_depth(walk, tmp_path):
    run = Run(walk.frames[:10], DENSE)
    world, place = run.backend.map, snapshot_index(run.backend.map).places[-1]
    patches, point_m = np.array([(0, 0.2, MIRROR, 0.9)], PATCH), world.landmarks["position_m"][0]
    patches["position_m"] = transform(invert(place["T_map_camera"]), point_m)
    run.backend.note(ShinyPatches(np.array([place["id"]]), patches))
    MapWriter(tmp_path / "map.db").save(world)
    saved = read_map(tmp_path / "map.db")
    assert placed_patches(saved)["position_m"][0] == pytest.approx(point_m, abs=1e-5)
    near, believed = (
        np.linalg.norm(saved.landmarks["position_m"] - point_m, axis=1) < 0.2,
        sensor_depth_applies(saved.landmarks["evidence"]),
    )
    assert not believed[near].any()
    assert believed[~near].mean() > 0.9


def test_depth_behind_a_known_mirror_is_not_fused(walk):
    cache = true_cache(walk)
    snapshot, pose = cache.snapshots[0], cache.poses[0]
    mirror = np.array([(transform(pose, np.array([0, 0, 1.0])), 0.1, MIRROR, 0.9)], PATCH)
    before, after = (clean(snapshot, pose, [], -9.0, known, no_segments()).depth_m for known in (mirror[:0], mirror))
    assert np.median(before[115:125, 155:165]) > 1.5
    assert not after[115:125, 155:165].any()
    assert (after[:, :100] == before[:, :100]).all()
