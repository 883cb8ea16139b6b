"""Gathers what the page shows. It goes in as JSON, and the scripts set it as text, never as markup."""

import json
from base64 import b64encode
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import cv2
import numpy as np

from spec_slam.geometry.poses import Array, make_pose
from spec_slam.report.errors import evo_table, in_our_axes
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
_MOST_MARKS, _PLAN_PX = 24, (1200, 3000)
_PATH_RGB, _PART_RGB, _TRUTH_RGB, _LOOP_RGB = (80, 170, 255), (190, 130, 235), (235, 235, 235), (255, 150, 0)
_MARK_RGB = {"start": (63, 185, 107), "end": (255, 255, 255), "lost": (229, 72, 77)}
_SCRIPTS = "steering.js", "scene.js", "plan.js", "timeline.js", "page.js"


class Page:
    def __init__(
        self, summary: dict[str, Any], run_log: RunLog, parts: list[Trajectory], contents: MapContents
    ) -> None:
        """The first part is the path in the main map."""
        frames, self._trajectory, self._is_metric = run_log.frames, parts[0], summary["metric_scale"]
        self._stamps_ns, self._seconds = frames["stamp_ns"], run_log.seconds()
        # A long run shows the worst of each stretch, so that no fault hides between samples.
        self._starts = at_most(np.arange(len(frames)), _MOST_COLUMNS)
        order = np.array([b"tracking", b"dropped", b"initialising", b"coasting", b"lost"])
        states = self._worst(np.maximum, (frames["state"][:, None] == order).argmax(1))
        is_lost = frames["state"] == b"lost"
        losses = np.flatnonzero(is_lost & ~np.append(False, is_lost[:-1])).tolist()
        pictured = {*_spread(list(run_log.overlays), len(frames)), *run_log.overlays.keys() & losses}
        self._data: dict[str, Any] = {
            "summary": summary,
            "seconds": self._seconds[self._starts].round(2).tolist(),
            "states": order[np.array(states, int)].astype(str).tolist(),
            "series": {
                "Inliers": self._worst(np.minimum, frames["inliers"]),
                "Glare, %": self._worst(np.maximum, 100 * frames["glare_share"]),
                "Latency, ms": self._worst(np.maximum, frames["latency_ms"]),
            },
            "overlays": [[self._column(at), at in losses, _base64(run_log.overlays[at])] for at in sorted(pictured)],
            "layers": [],
        }
        self._add_map(contents, summary.get("loaded_map", ""))
        self._add_parts(_side_by_side(parts, contents.landmarks_m), losses)

    def add_model(self, mesh: Mesh | None, grids: Sequence[Grid], reflectors: Array) -> None:
        if mesh and len(mesh.faces):
            shown = mesh.coarsened(_MOST_FACES)
            self._data["layers"][0]["hidden"] = True
            if mesh.finishes is not None:  # before the mesh, so that it wins where both are shown
                name, rgb = "Finish: blue is glossy, pink mirror-like", mesh.by_finish().coarsened(_MOST_FACES).rgb
                self._add_layer(name, "TRIANGLES", shown.vertices_m, rgb, shown.faces, hidden=True)
            self._add_layer("Mesh", "TRIANGLES", shown.vertices_m, shown.rgb, shown.faces)
        self._data["plans"] = [self._plan(grid, reflectors) for grid in grids]
        if len(reflectors):
            points_m = frames_m(reflectors).reshape(-1, 3)
            rgb = REFLECTOR_RGB[reflectors["kind"]].repeat(len(points_m) // len(reflectors), axis=0)
            self._add_layer("Mirrors and panes", "LINES", points_m, rgb)

    def add_objects(self, objects: list[PlacedObject]) -> None:
        if objects:
            shown = Mesh.joined([each.mesh() for each in objects]).coarsened(_MOST_FACES)
            labels = [[f"{each.shape.category} {each.id}", each.label_position_m.tolist()] for each in objects]
            self._add_layer("Objects", "TRIANGLES", shown.vertices_m, shown.rgb, shown.faces, labels=labels)

    def add_errors(self, truth: Trajectory) -> None:
        ours, theirs = self._trajectory.aligned_with(truth, fit_scale=not self._is_metric)
        if not len(ours):
            self._data["error"] = {"headline": "The true poses share fewer than three instants with the path."}
            return
        errors_cm, turned = (
            100 * np.linalg.norm((ours.poses - theirs.poses)[:, :3, 3], axis=1),
            in_our_axes(ours, theirs),
        )
        by_frame = np.where(
            np.isin(self._stamps_ns, ours.stamps_ns), errors_cm[_nearest(self._stamps_ns, ours.stamps_ns)], np.nan
        )
        alignment = "rigid alignment" if self._is_metric else "alignment with scale"
        headline = f"The RMS position error is {np.sqrt((errors_cm**2).mean()):.2f} cm, after {alignment}."
        headline += f" The largest is {np.nanmax(by_frame):.2f} cm, at {self._seconds[np.nanargmax(by_frame)]:.1f} s."
        headline += " The true poses have other axes than a camera's, and were turned to match." * (
            turned is not theirs
        )
        self._data["error"] = {"headline": headline, "table": evo_table(ours, turned)}
        self._data["series"]["Error, cm"] = self._worst(np.fmax, by_frame, 2)
        shown = truth.aligned_with(self._trajectory, fit_scale=not self._is_metric)[0]
        self._add_layer("True path", "LINE_STRIP", at_most(shown.poses[:, :3, 3], _MOST_POSES), _TRUTH_RGB)

    def html(self) -> str:
        folder, data = files("spec_slam.report"), json.dumps(self._data).replace("<", "\\u003c")
        scripts = "".join((folder / name).read_text("utf-8") for name in _SCRIPTS)
        return (folder / "page.html").read_text("utf-8").replace("/*SCRIPTS*/", f"const run = {data};\n{scripts}")

    def _add_map(self, contents: MapContents, loaded: str) -> None:
        rows, ends_m = at_most(np.arange(len(contents.trust)), _MOST_POINTS), contents.summary.loop_ends_m()
        name = f"Landmarks, with those loaded from {loaded}" if loaded else "Landmarks"
        self._add_layer(name, "POINTS", contents.landmarks_m[rows], trust_rgb(contents.trust[rows]))
        # A loop's two ends nearly coincide, so a line between them would not show.
        labels = [["loop", each.tolist()] for each in ends_m[:_MOST_MARKS, 0]]
        self._add_layer("Loops", "POINTS", ends_m.reshape(-1, 3), _LOOP_RGB, size=11, labels=labels)
        keyframes = contents.summary.keyframes
        closed_ns = keyframes["stamp_ns"][np.isin(keyframes["id"], contents.summary.loops[:, 0])]
        self._data["loops"] = (
            [self._column(at) for at in _nearest(closed_ns, self._stamps_ns)] if len(self._stamps_ns) else []
        )
        self._data["counts"] = {"Landmarks": len(contents.trust), "Loops": len(ends_m)}

    def _add_parts(self, parts: list[Trajectory], losses: list[int]) -> None:
        owners, cameras, marks = np.full(len(self._stamps_ns), -1), np.full((len(self._stamps_ns), 3, 4), np.nan), []
        for number, part in (each for each in enumerate(parts) if len(each[1])):
            own, positions_m = np.isin(self._stamps_ns, part.stamps_ns), part.poses[:, :3, 3]
            owners[own], cameras[own] = number, part.poses[_nearest(self._stamps_ns[own], part.stamps_ns), :3]
            name, rgb = (f"Part {number + 1}, set aside", _PART_RGB) if number else ("Path", _PATH_RGB)
            self._add_layer(name, "LINE_STRIP", at_most(positions_m, _MOST_POSES), rgb)
            of_part = f" of part {number + 1}" * (len(parts) > 1)
            marks += [(kind, kind + of_part, positions_m[at]) for kind, at in (("start", 0), ("end", -1))]
        marks += [
            ("lost", f"lost at {self._seconds[at]:.1f} s", cameras[at - 1, :, 3])
            for at in losses[:_MOST_MARKS]
            if at and owners[at - 1] >= 0
        ]
        labels, colours = [[text, at_m.tolist()] for _, text, at_m in marks], [_MARK_RGB[kind] for kind, *_ in marks]
        self._add_layer(
            "Starts, ends and losses",
            "POINTS",
            np.reshape([at_m for *_, at_m in marks], (-1, 3)),
            np.reshape(colours, (-1, 3)),
            size=9,
            labels=labels,
        )
        endings = np.array(["in the map", "in another part", "no pose"])
        self._data["endings"] = endings[
            np.array(self._worst(np.maximum, np.where(owners < 0, 2, owners > 0)), int)
        ].tolist()
        self._data["cameras"] = _base64(cameras[self._starts].astype("<f4").tobytes())

    def _plan(self, grid: Grid, reflectors: Array) -> dict[str, Any]:
        grid = grid.covering(at_most(self._trajectory.poses[:, :3, 3], _MOST_POSES))
        side_px = int(np.clip(2 * max(grid.cells.shape), *_PLAN_PX))
        plan = floor_plan(grid, reflectors, at_most(self._trajectory.poses[:, :3, 3], _MOST_POSES), side_px)
        png = _base64(cv2.imencode(".png", plan[..., ::-1])[1].tobytes())
        return {
            "png": png,
            "origin": grid.origin_m.tolist(),
            "size": [grid.cell_m * side for side in grid.cells.shape[::-1]],
        }

    def _add_layer(
        self, name: str, mode: str, points_m: Array, rgb: Any, faces: Array | None = None, **more: Any
    ) -> None:
        arrays = {"points": points_m.astype("<f4"), "colours": np.broadcast_to(np.uint8(rgb), points_m.shape)}
        arrays |= {} if faces is None else {"faces": faces.astype("<u4")}
        fields = {"name": name, "mode": mode, "swatch": rgb if isinstance(rgb, tuple) else None, **more}
        self._data["layers"].append(fields | {key: _base64(each.tobytes()) for key, each in arrays.items()})

    def _column(self, frame: int) -> int:
        return int(self._starts.searchsorted(frame, "right")) - 1

    def _worst(self, choose: np.ufunc, values: Array, digits: int = 1) -> list[Any]:
        """None where there is no value."""
        worst = choose.reduceat(values, self._starts).astype(float).round(digits) if len(values) else values
        return [None if np.isnan(each) else each for each in worst.tolist()]


def _side_by_side(parts: list[Trajectory], landmarks_m: Array) -> list[Trajectory]:
    """Where the other parts lie is unknown, so they are put in a row beside the map."""
    main_m = np.vstack(
        [parts[0].poses[:, :3, 3], np.quantile(landmarks_m, [0.05, 0.95], axis=0) if len(landmarks_m) else np.zeros(3)]
    )
    placed, edge_m, gap_m = parts[:1], main_m[:, 1].min(), 0.1 * np.ptp(main_m, axis=0).max()
    for part in parts[1:]:
        positions_m = part.poses[:, :3, 3]
        shift_m = main_m.mean(0) - positions_m.mean(0)
        shift_m[1] = edge_m - gap_m - positions_m[:, 1].max()
        placed.append(Trajectory(part.stamps_ns, make_pose(np.eye(3), shift_m) @ part.poses))
        edge_m = positions_m[:, 1].min() + shift_m[1]
    return placed


def _nearest(stamps_ns: Array, among_ns: Array) -> Array:
    order = np.argsort(among_ns, kind="stable")
    return order[nearest_stamps(stamps_ns, among_ns[order])]


def _spread(numbers: list[int], frame_count: int) -> list[int]:
    wanted = np.linspace(0, frame_count, _MOST_OVERLAYS).astype(int)
    return np.unique(np.array(numbers)[nearest_stamps(wanted, np.array(numbers))]).tolist() if numbers else []


def _base64(data: bytes) -> str:
    return b64encode(data).decode()
