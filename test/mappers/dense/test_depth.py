import numpy as np

from floors import Drive, empty_room, film
from spec_slam.geometry.poses import transform
from spec_slam.mappers.dense.depth import cleaned_depth_m
from spec_slam.uncertainty.network import UncertaintyNetwork


def test_cleaning_removes_ghosts_and_keeps_the_rest():
    shiny = film(empty_room(3, glossy=True), Drive((-2.0, 0, 0.6), pitch_rad=0.25), 1)
    (frame,), (pose,) = shiny.frames, shiny.truth.poses
    heights_m = transform(pose, frame.camera.pixel_rays() * frame.depth_m[..., None])[..., 2]
    cleaned_m = cleaned_depth_m(frame, UncertaintyNetwork().predict(frame.image, frame.depth_m).layers)
    kept = cleaned_m == frame.depth_m
    assert (heights_m < -0.1).sum() > 1000
    assert kept[heights_m < -0.1].mean() < 0.1
    assert kept[(heights_m > -0.02) & (frame.depth_m > 0)].mean() > 0.98
    assert np.isnan(cleaned_m[frame.depth_m == 0]).all()
