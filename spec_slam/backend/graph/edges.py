"""The edges between keyframes. Each keeps a relative pose and its covariance, as bundle adjustment measured them."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from spec_slam.backend.map.map import MIN_SHARED, Map
from spec_slam.geometry.poses import Array, adjoint, invert, moved_covariance, scaled_covariance

_EDGES = 4
# Edges share observations, and a lens's and a reflection's errors repeat from view to view. Adjustment assumes neither.
_CORRELATION = 3.0
# Between a robot's visits, what it tracks may have been moved. So its walls may overrule such an edge.
_MOVED = np.diag(np.repeat([0.02, 0.1], 3) ** 2)


def add_edges(world: Map, row: int, step_covariance: Array) -> None:
    """To its predecessor, to those it shares most with, and to the oldest that it shares much with.

    `step_covariance` is the tracker's. It stays with an edge that no landmarks span.
    """
    shared = dict(zip(*(array.tolist() for array in world.covisible(row)), strict=True))
    shared.pop(row, None)
    others = [*list(shared)[:_EDGES], *sorted(other for other, count in shared.items() if count >= 20)[:1]]
    if (before := int(world.predecessors()[row])) >= 0:
        others.append(before)
    for other in others:
        world.add_edge(
            other, row, shared.get(other, 1), scaled_covariance(step_covariance, world.keyframes["scale"][row])
        )


def weigh_edges(world: Map, row: int, window: Array, covariance: Array) -> None:
    """Gives the newest keyframe's edges the covariance that the adjustment of `window` found for each pair."""
    edges, poses, slots = (
        world.edges,
        world.keyframes["T_map_camera"],
        {each: at for at, each in enumerate(window.tolist())},
    )
    segments = world.keyframes["segment"]
    for edge in np.flatnonzero((edges["second"] == row) & (edges["shared"] >= MIN_SHARED)) if row in slots else ():
        other, jacobian = int(edges["first"][edge]), np.zeros((6, len(window), 6))
        jacobian[:, slots[row]] = np.eye(6)
        if other in slots:
            jacobian[:, slots[other]] = -adjoint(invert(poses[row]) @ poses[other])
        relative = _CORRELATION**2 * jacobian.reshape(6, -1) @ covariance @ jacobian.reshape(6, -1).T
        relative += _MOVED * (world.keyframes["floor_id"][row] >= 0 and segments[other] != segments[row])
        edges["covariance"][edge] = scaled_covariance(relative, 1 / world.keyframes["scale"][other])


def propagate_covariance(world: Map, row: int) -> None:
    """The newest keyframe's marginal, along its surest edge. Solving the graph improves on it."""
    edges, scales = world.edges, world.keyframes["scale"]
    own = np.flatnonzero(edges["second"] == row)
    covariances = [
        covariance_at(world, other, row) + scaled_covariance(step, scales[other])
        for other, step in zip(edges["first"][own].tolist(), edges["covariance"][own], strict=True)
    ]
    world.keyframes["covariance"][row] = min(covariances, key=np.trace) if covariances else 0


def covariance_at(world: Map, source: int, target: int) -> Array:
    poses = world.keyframes["T_map_camera"]
    return moved_covariance(invert(poses[target]) @ poses[source], world.keyframes["covariance"][source])


def edge_lengths_m(world: Map) -> csr_array:
    first, second, positions_m = world.edges["first"], world.edges["second"], world.keyframes["T_map_camera"][:, :3, 3]
    lengths_m = np.linalg.norm(positions_m[first] - positions_m[second], axis=1) + 0.05  # turning drifts too
    return csr_array((lengths_m, (first, second)), (len(positions_m),) * 2)


def path_length_m(world: Map, start: int, end: int) -> float:
    """Along edges; infinite between sub-maps."""
    return float(dijkstra(edge_lengths_m(world), directed=False, indices=start)[end])
