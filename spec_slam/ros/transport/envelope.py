"""Messages between our own nodes travel as bytes in a `UInt8MultiArray`, whose label names their version."""

from array import array
from collections.abc import Callable
from typing import TypeVar

from rclpy.qos import QoSProfile
from std_msgs.msg import MultiArrayDimension, MultiArrayLayout, UInt8MultiArray

from spec_slam import __version__
from spec_slam.ros.nodes.base import SlamNode
from spec_slam.types.messages import Message

PROTOCOL = 2  # goes up whenever a message's fields or their meaning change
LABEL = f"spec_slam {__version__}, protocol {PROTOCOL}"

Kind = TypeVar("Kind", bound=Message)


def packed(message: Message | bytes) -> UInt8MultiArray:
    data = message if isinstance(message, bytes) else message.to_bytes()
    layout = MultiArrayLayout(dim=[MultiArrayDimension(label=LABEL, size=len(data), stride=len(data))])
    return UInt8MultiArray(layout=layout, data=array("B", data))


def subscribe(
    node: SlamNode, kind: type[Kind], topic: str, receive: Callable[[Kind], object], qos: QoSProfile | int
) -> None:
    subscribe_to_bytes(node, topic, lambda data: receive(kind.from_bytes(data)), qos)


def subscribe_to_bytes(node: SlamNode, topic: str, receive: Callable[[bytes], object], qos: QoSProfile | int) -> None:
    """Another version's messages are reported, and never read."""

    def check(message: UInt8MultiArray) -> None:
        label = message.layout.dim[0].label if message.layout.dim else "an earlier spec_slam"
        if label == LABEL:
            receive(message.data.tobytes())
        else:
            node.report_fault(f"another node runs {label[:60]}, and this one {LABEL}; install the same on both")

    node.create_subscription(UInt8MultiArray, topic, check, qos)
