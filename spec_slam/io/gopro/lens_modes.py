"""Picks, among the settings that a Gyroflow profile serves, the one that a clip was recorded with."""

import logging
import math
from dataclasses import replace

from spec_slam.errors import InputError
from spec_slam.io.calibration import Calibration
from spec_slam.io.gopro.gpmf import Stream, number

_log = logging.getLogger(__name__)

_STRETCHED = {"S": "SuperView", "H": "HyperView"}


def stabilisation(settings: Stream) -> str:
    """As Gyroflow's identifiers end. Empty if the clip does not say."""
    mode = next((str(settings[key]) for key in ("EISA", "EISE") if str(settings.get(key, "N/A")) != "N/A"), "")
    return {"N": "no-eis", "Y": "eis-y"}.get(mode, mode.replace(" ", "").lower())


def guessed_lens(settings: Stream) -> Calibration:
    """A GoPro notes its diagonal field of view. Every lens mode but Linear is a fisheye."""
    if not 30 < (diagonal_deg := number(settings, "ZFOV") or 0) < 180:
        return Calibration("a guess")
    model = "plumb_bob" if settings.get("VFOV") == "L" else "fisheye"
    return Calibration("the GoPro's settings", model=model, diagonal_rad=math.radians(diagonal_deg))


def for_clip(calibration: Calibration, settings: Stream, size: tuple[int, int], fps: float, name: str) -> Calibration:
    """Stabilisation crops the picture, which lengthens the focal length."""
    mode = stabilisation(settings)
    if lens := _STRETCHED.get(str(settings.get("VFOV"))):
        raise InputError(f"{name} is in {lens}, which stretches the picture; record in Wide or Linear")
    if mode == "hsautoboost":
        raise InputError(f"{name} was recorded with AutoBoost, whose zoom keeps changing; turn HyperSmooth off")
    if not (mode and calibration.modes and calibration.modes[0].identifier):
        return calibration
    own, suited = calibration.modes[0], [each for each in calibration.modes if each.identifier.endswith(f"-{mode}")]
    if not suited:
        _log.warning(
            "%s has no setting %s, which %s was recorded with, so its focal length may be off",
            calibration.origin,
            mode,
            name,
        )
        return calibration
    marks = f"-{size[0]}x{size[1]}@", f"@{round(1000 * fps)}-"
    best = max(suited, key=lambda each: [mark in each.identifier for mark in marks])
    (fx, fy, cx, cy), zoom = calibration.intrinsics, own.crop / best.crop
    return replace(calibration, intrinsics=(fx * zoom, fy * zoom, cx, cy), readout_s=best.readout_s)
