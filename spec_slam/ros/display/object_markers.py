"""Objects as RViz shows them: a mesh and a label each."""

from dataclasses import replace
from typing import Any

import numpy as np
from visualization_msgs.msg import Marker, MarkerArray

from spec_slam.geometry.poses import make_pose
from spec_slam.ros import convert
from spec_slam.types.objects import PlacedObject

_MOST_FACES = 40_000  # in all
_TEXT_M = 0.08


class ObjectMarkers:
    def __init__(self) -> None:
        self._meshes: dict[tuple[int, bytes], Marker] = {}
        """They are slow to make, so one that has only moved is used again."""

    def markers(self, objects: list[PlacedObject], head: Any) -> MarkerArray:
        markers, earlier, self._meshes = [Marker(header=head, action=Marker.DELETEALL)], self._meshes, {}
        for number, each in enumerate(objects):
            if (mesh := earlier.get(key := (each.id, each.shape.size_m.round(3).tobytes()))) is None:
                at_origin = replace(each, T_map_object=np.eye(4)).mesh()
                mesh = convert.triangles("shapes", at_origin.coarsened(max(_MOST_FACES // len(objects), 100)), head)
            self._meshes[key], mesh.header, mesh.id, mesh.pose = mesh, head, number, convert.pose(each.T_map_object)
            label = Marker(header=head, ns="labels", id=number, type=Marker.TEXT_VIEW_FACING, text=each.shape.category)
            label.pose, label.color = convert.pose(make_pose(np.eye(3), each.label_position_m)), mesh.color
            label.scale.z = _TEXT_M
            markers += [mesh, label]
        return MarkerArray(markers=markers)
