"""The map as one factor graph: edges, loops and objects, the IMU, the wheels and the floor.

Its recent part is solved as keyframes come. The whole is solved after a loop, as it doubles in size, and at the end.
"""

import numpy as np

from spec_slam.backend.graph import factors
from spec_slam.backend.map.map import Map
from spec_slam.backend.map.objects import variables
from spec_slam.geometry.poses import Array, levelling, scaled
from spec_slam.solvers.factor_graph import BIAS, POSE, SCALE, STATE_SIZE, VELOCITY, FactorGraph, Factors, States
from spec_slam.types.table import rows_of

_RECENT = 24  # keyframes
_SCALE_SIGMA = 0.03  # of an edge with one shared landmark
_SHARED_SIGMAS = np.array([0.1, 0.1, 0.03, 0.03, 0.1, 0.2, 0.2, 0.05])
_KNOWN_WHEEL_SCALE = 0.01  # to a single camera, the wheels are the standard of length


class Smoother:
    def __init__(self, world: Map) -> None:
        self._map, self._loaded_ids = world, world.keyframes["id"].copy()
        self.calibration = np.zeros(6)
        """This run's; see `factors`."""
        self.imu_chi2 = 0.0
        """The median over the newest IMU factors, after the last solution."""

    def set_clock_lead(self, lead_s: float) -> None:
        self.calibration[factors.LEAD] = lead_s

    def solve_recent(self, row: int) -> None:
        """Older keyframes stay, and so do the calibration and the map's tilt, which the whole knows better."""
        members = self._members(row)
        if len(members) <= _RECENT:
            self.solve_all(row)
        else:
            self._solve(members, members[-_RECENT:], np.zeros(len(_SHARED_SIGMAS)), 1)

    def solve_all(self, row: int) -> None:
        """The sub-map of that keyframe."""
        members, sigmas = self._members(row), _SHARED_SIGMAS.copy()
        if not self._map.keyframes["ranged"][row]:
            sigmas[factors.CALIBRATION][factors.WHEEL_SCALE] = _KNOWN_WHEEL_SCALE
        self._solve(members, members, sigmas, 10)

    def _members(self, row: int) -> Array:
        submaps = self._map.keyframes["submap"]
        return np.flatnonzero(submaps == submaps[row])

    def _solve(self, members: Array, moving: Array, sigmas: Array, iterations: int) -> None:
        world, keyframes, is_whole = self._map, self._map.keyframes, len(moving) == len(members)
        moving = moving[moving >= world.frozen]
        pairs = self._sensor_pairs(moving)
        edges = np.flatnonzero(np.isin(world.edges["first"], moving) | np.isin(world.edges["second"], moving))
        if not len(edges):
            return
        ends = np.column_stack([world.edges["first"][edges], world.edges["second"][edges]])
        sightings, object_poses = self._sightings(members) if is_whole else ([], np.zeros((0, 4, 4)))
        used = [ends.ravel(), *(each.ravel() for each in pairs.values()), *(each[0] for each in sightings)]
        rows = np.unique(np.concatenate(used))
        graph = [self._edge_factors(rows, edges, ends), *self._sensor_factors(rows, pairs)]
        for seen_from, objects, measured, covariances in sightings:
            zeros = np.zeros(len(objects))
            graph.append(
                factors.relative_poses(
                    rows.searchsorted(seen_from), len(rows) + objects, measured, covariances, zeros, zeros, 9
                )
            )

        columns = (keyframes[name][rows] for name in ("T_map_camera", "scale", "velocity_m_s", "bias"))
        count = len(object_poses)
        extra = object_poses, np.ones(count), np.zeros((count, 3)), np.zeros((count, 6))
        states = States(*(np.concatenate(both) for both in zip(columns, extra, strict=True)))
        is_free = np.vstack(
            [self._freedom(rows, moving, pairs), np.tile(np.isin(np.arange(STATE_SIZE), POSE), (count, 1))]
        )
        solver = FactorGraph(states, is_free, graph, np.append(np.zeros(2), self.calibration), sigmas)
        solver.optimise(iterations)
        self._store(solver, rows, is_free[: len(rows)], members)
        if is_whole and solver.has_marginals and not world.frozen:
            for state in np.flatnonzero(is_free[: len(rows), 0]).tolist():
                keyframes["covariance"][rows[state]] = solver.pose_covariance(state)
        if len(pairs["imu"]):
            self.imu_chi2 = float(np.median(graph[1].chi2(solver.states, solver.shared)[-_RECENT // 4 :]))

    def _sensor_pairs(self, moving: Array) -> dict[str, Array]:
        """The pairs of keyframes that each kind of factor joins. They need a map that is metric and roughly level."""
        keyframes = self._map.keyframes
        rows = moving[(moving > 0) & keyframes["metric"][moving] & keyframes["level"][moving]]
        before = self._map.predecessors()[rows]
        steps = np.column_stack([before, rows])[before >= 0]
        inertial = steps[keyframes["imu"]["duration_s"][steps[:, 1]] > 0]
        epochs, on_floor = (
            keyframes["wheels"]["epoch"][steps],
            rows[np.isin(keyframes["floor_id"][rows], keyframes["id"])],
        )
        starts = rows_of(keyframes["floor_id"][on_floor], keyframes["id"])
        on_same_floor = (starts != on_floor) & (keyframes["submap"][starts] == keyframes["submap"][on_floor])
        return {
            "imu": inertial,
            "bias": steps[np.isin(keyframes["segment"][steps[:, 1]], keyframes["segment"][inertial[:, 1]])],
            "wheels": steps[(epochs[:, 0] == epochs[:, 1]) & (epochs[:, 0] > 0)],
            "floor": np.column_stack([starts, on_floor])[on_same_floor & (keyframes["wheels"]["epoch"][on_floor] > 0)],
        }

    def _edge_factors(self, rows: Array, chosen: Array, ends: Array) -> Factors:
        edges = self._map.edges
        measured = (edges[name][chosen] for name in ("T_first_second", "covariance", "log_scale"))
        T_first_second, covariances, log_scales = measured
        scale_weights = np.sqrt(edges["shared"][chosen]) / _SCALE_SIGMA
        first, second = rows.searchsorted(ends.T)
        return factors.relative_poses(
            first, second, T_first_second, covariances + 1e-12 * np.eye(6), log_scales, scale_weights
        )

    def _sensor_factors(self, rows: Array, pairs: dict[str, Array]) -> list[Factors]:
        keyframes = self._map.keyframes
        is_current = ~np.isin(keyframes["id"], self._loaded_ids)
        (inertial, steps, rolled, upright), places = (
            pairs.values(),
            [rows.searchsorted(each.T) for each in pairs.values()],
        )
        ends, time_s = inertial[:, 1], np.maximum(np.abs(np.diff(keyframes["stamp_ns"][steps])[:, 0]) * 1e-9, 1e-3)
        is_start = ~np.isin(steps[:, 0], steps[:, 1])
        return [
            factors.imu(
                places[0][0], places[0][1], keyframes["imu"][ends], keyframes["calibration"][ends], is_current[ends]
            ),
            factors.bias_walk(places[1][0], places[1][1], time_s, is_start),
            factors.wheels(places[2][0], places[2][1], keyframes, rolled, is_current[rolled[:, 1]]),
            factors.floor(places[3][0], places[3][1], keyframes, upright, is_current[upright[:, 1]]),
        ]

    def _sightings(self, members: Array) -> tuple[list[tuple[Array, Array, Array, Array]], Array]:
        """The keyframes, objects, measurements and covariances of all factors on objects; and the objects' poses."""
        keyframes, found = self._map.keyframes, variables(self._map, int(self._map.keyframes["submap"][members[0]]))
        parts = []
        for number, each in enumerate(found):
            units = keyframes["scale"][each.keyframes]
            # A round thing's heading means nothing.
            sigmas = (each.sigmas + np.eye(6)[2] * (0 if each.shape.symmetry else 100)) / np.where(
                np.arange(6) < 3, 1, units[:, None]
            )
            measured = scaled(each.measurements(keyframes["T_map_camera"]), 1 / units)
            parts.append((each.keyframes, np.full(len(units), number), measured, sigmas[..., None] ** 2 * np.eye(6)))
        joined = [np.concatenate(column) for column in zip(*parts, strict=True)]
        poses = np.reshape([each.T_map_object for each in found], (-1, 4, 4))
        return [(joined[0], joined[1], joined[2], joined[3])] if parts else [], poses

    def _freedom(self, rows: Array, moving: Array, pairs: dict[str, Array]) -> Array:
        """A sub-map's anchor fixes the gauge. Its scale is free too if a sensor measures the metre."""
        world, is_free, moves = self._map, np.zeros((len(rows), STATE_SIZE), bool), np.isin(rows, moving)
        is_free[:, POSE] = (moves & ~world.is_held(rows))[:, None]
        has_standard = len(pairs["imu"]) + len(pairs["wheels"]) > 0 and world.keyframes["submap"][rows[0]] != world.home
        is_free[:, SCALE] = (moves & ~world.keyframes["ranged"][rows] & (is_free[:, 0] | has_standard))[:, None]
        is_free[:, VELOCITY] = (moves & np.isin(rows, pairs["imu"]))[:, None]
        is_free[:, BIAS] = (moves & np.isin(rows, pairs["bias"]))[:, None]
        return is_free

    def _store(self, solver: FactorGraph, rows: Array, is_free: Array, members: Array) -> None:
        world, keyframes = self._map, self._map.keyframes
        changed = np.flatnonzero(is_free.any(1))
        rows, states = rows[changed], solver.states.take(changed)
        world.move_keyframes(rows, states.pose, states.scale / keyframes["scale"][rows])
        keyframes["velocity_m_s"][rows], keyframes["bias"][rows] = states.velocity_m_s, states.bias
        self.calibration = solver.shared[factors.CALIBRATION]
        keyframes["calibration"][~np.isin(keyframes["id"], self._loaded_ids)] = self.calibration
        if solver.shared[factors.TILT].any() and keyframes["submap"][members[0]] != world.home:
            world.move_keyframes(members, levelling(-factors.up_of(solver.shared)) @ keyframes["T_map_camera"][members])
