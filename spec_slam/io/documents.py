"""YAML and JSON, within limits that keep a faulty file from taking all time and memory."""

import io
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError
from ruamel.yaml.events import AliasEvent, CollectionEndEvent, CollectionStartEvent, Event

from spec_slam.errors import InputError, SpecSlamError
from spec_slam.io.text_files import read_text

_LARGEST_DOCUMENT, _DEEPEST, _MOST_VALUES = 1_000_000, 20, 20_000


def read_json(path: Path) -> Any:
    text = read_document(path)
    try:
        return json.loads(text)
    except RecursionError:
        raise InputError(f"{path} is nested too deeply") from None


def read_document(path: Path, error_type: type[SpecSlamError] = InputError) -> str:
    """Settings and calibrations are small, and slow to parse."""
    if path.is_file() and path.stat().st_size > _LARGEST_DOCUMENT:
        raise error_type(f"{path} is larger than {_LARGEST_DOCUMENT:,} bytes; expected a few kilobytes of text")
    return read_text(path, error_type)


class _Constructor(SafeConstructor):
    """A date stays text, since it is the name of a folder."""


_Constructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def _check_size(events: Iterable[Event]) -> None:
    """Before anything is built: aliases can nest without end, or multiply."""
    sizes, opened, total = dict[str | None, int](), list[tuple[str | None, int]](), 0
    for event in events:
        if isinstance(event, CollectionStartEvent):
            opened.append((event.anchor, total))
        elif isinstance(event, CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = total - start
        elif isinstance(event, AliasEvent):
            if any(anchor == event.anchor for anchor, _ in opened):
                raise ValueError(f"*{event.anchor} refers to itself")
            total += sizes.get(event.anchor, 0)
        total += 1
        if len(opened) > _DEEPEST:
            raise ValueError(f"it is nested more than {_DEEPEST} deep")
        if total > _MOST_VALUES:
            raise ValueError(f"it holds more than {_MOST_VALUES:,} values")


def parse_yaml(text: str, origin: object, error_type: type[SpecSlamError]) -> Any:
    loader = YAML(typ="safe", pure=True)
    loader.Constructor = _Constructor
    try:
        _check_size(YAML(typ="safe", pure=True).parse(text.expandtabs(4)))
        return loader.load(text.expandtabs(4))
    except (ValueError, TypeError, KeyError, AssertionError) as error:
        raise error_type(f"{origin}: not valid YAML: {str(error)[:200]}") from None
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{origin}:{mark.line + 1}" if mark else origin
        problem = getattr(error, "problem", "it has control characters")
        hint = "; use plain spaces, not tabs or no-break spaces" if {"\t", "\xa0"} & set(text) else ""
        raise error_type(f"{place}: not valid YAML: {problem}{hint}") from None


def read_yaml(path: Path, error_type: type[SpecSlamError] = InputError) -> dict[str, Any]:
    document = parse_yaml(read_document(path, error_type), path, error_type)
    if not isinstance(document, dict | None):
        raise error_type(f"{path} holds a {type(document).__name__}; expected lines of `key: value`")
    return document or {}


def yaml_text(document: dict[str, Any]) -> str:
    buffer = io.StringIO()
    YAML().dump(document, buffer)
    return buffer.getvalue()
