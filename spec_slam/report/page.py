"""Gathers what the page shows. It goes in as JSON, and the scripts set it as text, never as markup."""

import json
from base64 import b64encode
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import cv2
import numpy as np

from spec_slam.geometry.poses import Array
from spec_slam.report.errors import evo_table
from spec_slam.report.floor_plan import floor_plan
from spec_slam.report.run_log import RunLog
from spec_slam.types.grid import Grid
from spec_slam.types.mesh import Mesh
from spec_slam.types.objects import PlacedObject
from spec_slam.types.segments import REFLECTOR_RGB, frames_m
from spec_slam.types.snapshot_cache import MapContents
from spec_slam.types.table import at_most
from spec_slam.types.trajectory import Trajectory, nearest_stamps
from spec_slam.uncertainty.trust import trust_rgb

_MOST_FACES, _MOST_POINTS, _MOST_POSES, _MOST_COLUMNS, _MOST_OVERLAYS = 250_000, 100_000, 20_000, 1500, 8
_PLAN_PX = 1200
_PATH_RGB, _TRUTH_RGB, _LOOP_RGB = (80, 170, 255), (235, 235, 235), (255, 150, 0)


class Page:
    def __init__(self, summary: dict[str, Any], run_log: RunLog, trajectory: Trajectory, contents: MapContents) -> None:
        frames, self._trajectory, self._is_metric = run_log.frames, trajectory, summary["metric_scale"]
        # A long run shows the worst of each stretch, so that no fault hides between samples.
        self._starts = at_most(np.arange(len(frames)), _MOST_COLUMNS)
        self._stamps_ns = frames["stamp_ns"][self._starts]
        seconds = np.cumsum(np.clip(np.diff(frames["stamp_ns"], prepend=frames["stamp_ns"][:1]) * 1e-9, 0, 60))
        order = np.array([b"tracking", b"dropped", b"initialising", b"coasting", b"lost"])
        states = self._worst(np.maximum, (frames["state"][:, None] == order).argmax(1))
        self._data: dict[str, Any] = {
            "summary": summary,
            "seconds": seconds[self._starts].round(2).tolist(),
            "states": order[np.array(states, int)].astype(str).tolist(),
            "series": {
                "Inliers": self._worst(np.minimum, frames["inliers"]),
                "Glare, % of the image": self._worst(np.maximum, 100 * frames["glare_share"]),
                "Latency, ms": self._worst(np.maximum, frames["latency_ms"]),
            },
            "overlays": [
                [round(seconds[number], 1), _base64(run_log.overlays[number])]
                for number in _spread(list(run_log.overlays), len(frames))
            ],
            "layers": [],
        }
        self._add_map(contents)

    def add_model(self, mesh: Mesh | None, grids: Sequence[Grid], reflectors: Array) -> None:
        if mesh and len(mesh.faces):
            shown = mesh.coarsened(_MOST_FACES)
            self._data["layers"][0]["hidden"] = True
            if mesh.finishes is not None:  # before the mesh, so that it wins where both are shown
                name, rgb = "Finish: blue is glossy, pink mirror-like", mesh.by_finish().coarsened(_MOST_FACES).rgb
                self._add_layer(name, "TRIANGLES", shown.vertices_m, rgb, shown.faces)
                self._data["layers"][-1]["hidden"] = True
            self._add_layer("Mesh", "TRIANGLES", shown.vertices_m, shown.rgb, shown.faces)
        path_m = at_most(self._trajectory.poses[:, :3, 3], _MOST_POSES)
        plans = (floor_plan(grid, reflectors, path_m, _PLAN_PX)[..., ::-1] for grid in grids)
        self._data["grids"] = [_base64(cv2.imencode(".png", plan)[1].tobytes()) for plan in plans]
        if len(reflectors):
            points_m = frames_m(reflectors).reshape(-1, 3)
            rgb = REFLECTOR_RGB[reflectors["kind"]].repeat(len(points_m) // len(reflectors), axis=0)
            self._add_layer("Mirrors and panes", "LINES", points_m, rgb)

    def add_objects(self, objects: list[PlacedObject]) -> None:
        if objects:
            shown = Mesh.joined([each.mesh() for each in objects]).coarsened(_MOST_FACES)
            self._add_layer("Objects", "TRIANGLES", shown.vertices_m, shown.rgb, shown.faces)
            self._data["layers"][-1]["labels"] = [
                [each.shape.category, each.label_position_m.tolist()] for each in objects
            ]

    def add_errors(self, truth: Trajectory) -> None:
        ours, theirs = self._trajectory.aligned_with(truth, fit_scale=not self._is_metric)
        if not len(ours):
            self._data["error"] = {"headline": "The true poses share fewer than three instants with the frames."}
            return
        errors_cm = 100 * np.linalg.norm((ours.poses - theirs.poses)[:, :3, 3], axis=1)
        alignment = "rigid alignment" if self._is_metric else "alignment with scale"
        headline = f"The RMS position error is {np.sqrt((errors_cm**2).mean()):.2f} cm, after {alignment}."
        self._data["error"] = {"headline": headline, "table": evo_table(ours, theirs)}
        self._data["series"]["Error, cm"] = errors_cm[_nearest(self._stamps_ns, ours.stamps_ns)].round(2).tolist()
        shown = truth.aligned_with(self._trajectory, fit_scale=not self._is_metric)[0]
        self._add_layer("True path", "LINE_STRIP", at_most(shown.poses[:, :3, 3], _MOST_POSES), _TRUTH_RGB)

    def html(self) -> str:
        folder, data = files("spec_slam.report"), json.dumps(self._data).replace("<", "\\u003c")
        scripts = "".join((folder / name).read_text("utf-8") for name in ("scene.js", "timeline.js", "page.js"))
        return (folder / "page.html").read_text("utf-8").replace("/*SCRIPTS*/", f"const run = {data};\n{scripts}")

    def _add_map(self, contents: MapContents) -> None:
        rows, path = at_most(np.arange(len(contents.trust)), _MOST_POINTS), self._trajectory
        self._add_layer("Landmarks by trust", "POINTS", contents.landmarks_m[rows], trust_rgb(contents.trust[rows]))
        self._add_layer("Path", "LINE_STRIP", at_most(path.poses[:, :3, 3], _MOST_POSES), _PATH_RGB)
        self._add_layer("Loops", "LINES", contents.summary.loop_ends_m().reshape(-1, 3), _LOOP_RGB)
        keyframes, self._data["loops"] = contents.summary.keyframes, []
        for ids in contents.summary.loops:
            stamps_ns = np.sort(keyframes["stamp_ns"][np.isin(keyframes["id"], ids)])
            if len(self._stamps_ns) and len(stamps_ns):
                self._data["loops"].append(_nearest(stamps_ns[-1:], self._stamps_ns).item())
        if len(path):
            poses = path.poses[_nearest(self._stamps_ns, path.stamps_ns)]
            self._data["cameras"] = _base64(poses[:, :3].astype("<f4").tobytes())

    def _add_layer(self, name: str, mode: str, points_m: Array, rgb: Any, faces: Array | None = None) -> None:
        arrays = {"points": points_m.astype("<f4"), "colours": np.broadcast_to(np.uint8(rgb), points_m.shape)}
        arrays |= {} if faces is None else {"faces": faces.astype("<u4")}
        self._data["layers"].append({"name": name, "mode": mode} | {k: _base64(v.tobytes()) for k, v in arrays.items()})

    def _worst(self, choose: np.ufunc, values: Array) -> list[Any]:
        return choose.reduceat(values, self._starts).astype(float).round(1).tolist() if len(values) else []


def _nearest(stamps_ns: Array, among_ns: Array) -> Array:
    order = np.argsort(among_ns, kind="stable")
    return order[nearest_stamps(stamps_ns, among_ns[order])]


def _spread(numbers: list[int], frame_count: int) -> list[int]:
    wanted = np.linspace(0, frame_count, _MOST_OVERLAYS).astype(int)
    return np.unique(np.array(numbers)[nearest_stamps(wanted, np.array(numbers))]).tolist() if numbers else []


def _base64(data: bytes) -> str:
    return b64encode(data).decode()
