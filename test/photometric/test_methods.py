from dataclasses import replace

import numpy as np
import pytest

from spec_slam.errors import InputError
from spec_slam.photometric.lambert import unit
from spec_slam.photometric.relief import fused_depth_m, heights_px
from spec_slam.photometric.solve import solve
from spec_slam.photometric.transport import bounced
from spec_slam.types.materials import GLOSSY, MATTE
from studio import lump

SHAPE = lump(0)


@pytest.mark.parametrize(("shine", "finish"), [(0.0, MATTE), (0.05, GLOSSY)])
def test_known_lights_give_normals_albedo_and_finish(shine, finish):
    images, lights = SHAPE.under_lamps(24, shine)
    surface = solve(SHAPE.stills(images, lights=lights))
    assert SHAPE.errors_deg(surface.normals).mean() < 3
    assert np.median(np.abs(surface.albedo - SHAPE.albedo[SHAPE.mask])) < 0.02
    assert (surface.finishes[surface.finishes > 0] == finish).mean() > 0.85
    assert not surface.ambiguity


@pytest.mark.parametrize("shine", [0.0, 0.05])
def test_unknown_lights_are_found_and_what_is_left_open_is_said(shine):
    images, lights = SHAPE.under_lamps(24, shine)
    surface = solve(SHAPE.stills(np.array(images) * np.linspace(0.6, 1.4, 24)[:, None, None]), single_lights=True)
    assert ("bas-relief" in surface.ambiguity) == (shine == 0)
    assert SHAPE.errors_deg(surface.normals).mean() < (6 if shine else 12)
    assert (unit(surface.lights) * lights).sum(1).mean() > 0.97


@pytest.mark.parametrize(("count", "order", "most_deg"), [(8, 4, 6), (20, 9, 2.8)])
def test_any_lighting_with_coarse_depth(count, order, most_deg):
    depth_m, images = SHAPE.sensed_depth_m(np.random.default_rng(0)), SHAPE.under_any_light(count)
    surface = solve(SHAPE.stills(images, depth_m=depth_m, camera=SHAPE.camera))
    assert (surface.method, surface.ambiguity) == (f"general lighting, {order} harmonics", "")
    assert SHAPE.errors_deg(surface.normals).mean() < most_deg
    assert np.log(surface.albedo / SHAPE.albedo[SHAPE.mask]).std() < 0.08
    assert "guess" in solve(SHAPE.stills(images)).ambiguity


def test_one_image_of_a_glossy_thing():
    plain, light = lump(0, patterned=False), unit(np.array([0.4, 0.3, 1]))
    surface = solve(plain.stills([plain.shot(light, 0.05, np.random.default_rng(0))], lights=light[None]))
    assert (plain.errors_deg(surface.normals) < 10).mean() > 0.5


def test_fusion_sharpens_depth_and_fills_what_glare_took():
    glare = SHAPE.normals[..., 2] > 0.95
    sensed_m = SHAPE.sensed_depth_m(np.random.default_rng(0), glare)
    errors_m = np.abs(fused_depth_m(SHAPE.normals, SHAPE.mask, sensed_m, SHAPE.camera) - SHAPE.depth_m)
    assert errors_m[SHAPE.mask].mean() < 0.5 * np.abs(sensed_m - SHAPE.depth_m)[SHAPE.mask & ~glare].mean()
    assert errors_m[SHAPE.mask & glare].max() < 0.004
    assert (heights_px(SHAPE.normals, SHAPE.mask) - SHAPE.heights_px)[SHAPE.mask].std() < 1


def test_a_hollow_lights_itself_as_theory_says_and_a_bulge_does_not():
    y, x = np.indices((101, 101)) - 50.0
    mask, heights = x**2 + y**2 < 40**2, np.sqrt(np.maximum(50**2 - x**2 - y**2, 0))
    even = np.ones((mask.sum(), 1))
    assert bounced(even, unit(np.dstack([x, -y, heights])), heights, mask).max() < 1e-6
    # Inside a sphere, each part gives every other its share of the whole area.
    hollow = bounced(even, unit(np.dstack([-x, y, heights])), -heights, mask)
    assert np.median(hollow) == pytest.approx((50 - 30) / 100, rel=0.1)


def test_what_cannot_be_solved_is_explained(walk):
    (images, lights), rng = SHAPE.under_lamps(8, 0.0), np.random.default_rng(0)
    arc = unit(np.array([[x, 0.3, 1] for x in np.linspace(-1, 1, 8)]))
    moving = replace(
        SHAPE.stills([]),
        images=np.float32([frame.image.mean(2) for frame in walk.frames[:8]]),
        mask=np.ones((240, 320), bool),
    )
    for stills, message in (
        (SHAPE.stills(images[:2], lights=lights[:2]), "got 2 .* at least 3"),
        (SHAPE.stills(images[:1]), "its light's direction"),
        (SHAPE.stills([SHAPE.shot(light, 0, rng) for light in arc], lights=arc), "one plane"),
        (SHAPE.stills([SHAPE.shot(lights[0], 0, rng) for _ in range(8)]), "hardly changes"),
        (moving, "camera moved"),
    ):
        with pytest.raises(InputError, match=message):
            solve(stills)
