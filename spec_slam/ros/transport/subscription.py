"""A subscription that is as reliable as its publishers allow, and counts what it misses."""

from collections.abc import Callable
from functools import partial
from typing import Any

from rclpy.qos import QoSProfile, ReliabilityPolicy

from spec_slam.ros.nodes.base import SlamNode


class MatchedSubscription:
    """Best effort hears every publisher, but loses most large images. Reliable hears only reliable ones."""

    def __init__(self, node: SlamNode, kind: type, topic: str, receive: Callable[[Any], None], depth: int) -> None:
        self._node, self._kind, self._topic, self._receive, self._depth = node, kind, topic, receive, depth
        self._subscriptions: dict[ReliabilityPolicy, Any] = {}
        self._number, self.lost = 0, 0
        self._subscribe(ReliabilityPolicy.BEST_EFFORT)
        self.match()

    def match(self) -> None:
        """Call often."""
        offers = {each.qos_profile.reliability for each in self._node.get_publishers_info_by_topic(self._topic)}
        wanted = ReliabilityPolicy.RELIABLE if offers == {ReliabilityPolicy.RELIABLE} else ReliabilityPolicy.BEST_EFFORT
        if offers and wanted != self._policy:
            self._subscribe(wanted)

    def close(self) -> None:
        while self._subscriptions:
            self._node.destroy_subscription(self._subscriptions.popitem()[1])

    def _subscribe(self, policy: ReliabilityPolicy) -> None:
        self._policy, qos = policy, QoSProfile(depth=self._depth, reliability=policy)
        if policy not in self._subscriptions:
            self._subscriptions[policy] = self._node.create_subscription(
                self._kind, self._topic, partial(self._hear, policy), qos
            )

    def _hear(self, policy: ReliabilityPolicy, message: Any, info: dict[str, Any]) -> None:
        """The old subscription stays until the new one works, so a message may come through both."""
        is_changing, number = len(self._subscriptions) > 1, info["publication_sequence_number"] or 0
        if is_changing and policy == self._policy:
            for other in self._subscriptions.keys() - {policy}:
                self._node.destroy_subscription(self._subscriptions.pop(other))
        if number and (number == self._number or (is_changing and number < self._number)):
            return
        self.lost += max(number - self._number - 1, 0) if self._number else 0
        self._number = number
        self._receive(message)
