"""Tells the operator when the tracker's state changes."""

from rclpy.node import Node
from std_msgs.msg import String

from spec_slam.frontend.result import State
from spec_slam.ros import topics
from spec_slam.ros.nodes.base import LATCHED

NO_INPUT = "no_input"


class StateOutput:
    def __init__(self, node: Node) -> None:
        self._log, self._publisher = node.get_logger(), node.create_publisher(String, topics.STATE, LATCHED)
        self._state, self._is_placed = "", False
        self.show(State.INITIALISING)

    def show(self, state: str) -> None:
        if state == self._state:
            return
        self._state = state
        self._publisher.publish(String(data=str(state)))
        if state == State.TRACKING and not self._is_placed:
            self._log.info("found the place in the map")
        elif state == State.LOST and self._is_placed:
            self._log.warning("lost the place in the map")
        self._is_placed = state == State.TRACKING or (self._is_placed and state != State.LOST)
