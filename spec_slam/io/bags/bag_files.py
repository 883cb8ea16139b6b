"""The messages of a bag, whether it is ROS 1, sqlite3 or MCAP; whole, split or cut off."""

import logging
import re
import weakref
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from rosbags.highlevel import AnyReader
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from spec_slam.errors import InputError
from spec_slam.io.bags.salvage import RawMessage, is_ros1, salvage

_log = logging.getLogger(__name__)


class BagFiles:
    """A damaged file surfaces as any of a dozen libraries' errors, hence the broad catches."""

    def __init__(self, path: Path, files: list[Path]) -> None:
        self._path, self._reported = path, set[str]()
        # By number, so that part 10 follows part 9.
        self.parts = sorted((file for file in files if file.name != "metadata.yaml"), key=_part_number)
        self._is_ros1 = bool(self.parts) and is_ros1(self.parts[0])
        self._types = get_typestore(Stores.ROS1_NOETIC if self._is_ros1 else Stores.ROS2_JAZZY)
        if "tf2_msgs/msg/TFMessage" not in self._types.types:
            self._types.register(
                get_types_from_msg("geometry_msgs/TransformStamped[] transforms", "tf2_msgs/msg/TFMessage")
            )
        self._reader: AnyReader | None = None
        try:
            reader = AnyReader([path] if len(files) > len(self.parts) else self.parts, default_typestore=self._types)
            reader.open()
            self._reader = reader
            weakref.finalize(self, reader.close)  # it may hold unpacked copies of compressed parts
            self.topics = {
                topic: (about.msgtype or "", about.msgcount) for topic, about in reader.topics.items() if about.msgcount
            }
            """The type of each, and how many messages it has."""
        except Exception as error:
            self._survey(" ".join(str(error).split()))

    def raw(self, topics: Collection[str]) -> Iterator[RawMessage]:
        if self._reader is None:
            for part in self.parts:
                with suppress(Exception):
                    yield from (message for message in salvage(part) if message[0] in topics)
        elif connections := [each for each in self._reader.connections if each.topic in topics]:
            try:
                for connection, time_ns, data in self._reader.messages(connections):
                    yield connection.topic, connection.msgtype, time_ns, data
            except Exception as error:
                self._report(f"{self._path} is damaged ({error}); only what comes before that is used")

    def messages(self, topics: Collection[str]) -> Iterator[tuple[str, int, Any]]:
        """Topic, time of recording and message."""
        deserialise = self._types.deserialize_ros1 if self._is_ros1 else self._types.deserialize_cdr
        for topic, kind, time_ns, data in self.raw(topics):
            try:
                yield topic, time_ns, deserialise(data, kind)
            except (SerdeError, AssertionError, ValueError, IndexError):
                self._report(f"damaged messages on {topic} were skipped")

    def firsts(self, topics: Collection[str]) -> dict[str, Any]:
        if self._reader:
            return {topic: message for each in topics for topic, _, message in islice(self.messages([each]), 1)}
        found: dict[str, Any] = {}
        for topic, _, message in self.messages(topics):
            found.setdefault(topic, message)
            if len(found) == len(topics):
                break
        return found

    def _survey(self, cause: str) -> None:
        counts: Counter[tuple[str, str]] = Counter()
        for part in self.parts:
            with suppress(Exception):
                for topic, kind, _, _ in salvage(part):
                    counts[topic, kind] += 1
        if not counts:
            raise InputError(f"cannot read the bag {self._path}: {cause}")
        self.topics = {topic: (kind, count) for (topic, kind), count in counts.items()}
        self._report(
            f"{self._path} is cut off or damaged ({cause}); using the {counts.total()} messages that can be read"
        )

    def _report(self, text: str) -> None:
        if text not in self._reported:
            self._reported.add(text)
            _log.warning("%s", text)


def _part_number(file: Path) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", file.stem)]
