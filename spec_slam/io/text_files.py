"""Reading the text files that users write, with one-line errors that say where."""

import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from spec_slam.errors import InputError, SpecSlamError


def read_text(path: Path, error_type: type[SpecSlamError] = InputError) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise error_type(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise error_type(f"{path} is not UTF-8 text; save it as UTF-8") from None


def read_lines(path: Path) -> Iterator[tuple[str, str]]:
    """Each line that is not blank or a comment, after its place for use in errors."""
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if content := f" {line}".expandtabs(1).partition(" #")[0].strip():
            yield f"{path}:{number}", content


def parse_number(word: str, place: str) -> float:
    try:
        return float(word)
    except ValueError:
        raise InputError(f"{place}: {word[:40]!r} is not a number") from None


def parse_numbers(line: str, place: str) -> list[float]:
    """With spaces, commas or semicolons between them."""
    return [parse_number(word, place) for word in re.findall(r"[^\s,;]+", line)]


def read_rows(path: Path, width: int, meaning: str = "") -> list[list[float]]:
    """`meaning` says what a line should hold, where its width does not say enough."""
    rows = []
    for place, line in read_lines(path):
        rows.append(parse_numbers(line, place))
        if len(rows[-1]) != width:
            raise InputError(f"{place}: got {len(rows[-1])} values; expected {meaning or width}")
    return rows


def parse_yaml(text: str, origin: object, error_type: type[SpecSlamError]) -> Any:
    try:
        return YAML(typ="safe", pure=True).load(text.expandtabs(4))
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{origin}:{mark.line + 1}" if mark else origin
        problem = getattr(error, "problem", "it has control characters")
        hint = "; use plain spaces, not tabs or no-break spaces" if {"\t", "\xa0"} & set(text) else ""
        raise error_type(f"{place}: not valid YAML: {problem}{hint}") from None


def read_yaml(path: Path, error_type: type[SpecSlamError] = InputError) -> dict[str, Any]:
    document = parse_yaml(read_text(path, error_type), path, error_type)
    if not isinstance(document, dict | None):
        raise error_type(f"{path} holds a {type(document).__name__}; expected lines of `key: value`")
    return document or {}


def yaml_text(document: dict[str, Any]) -> str:
    buffer = io.StringIO()
    YAML().dump(document, buffer)
    return buffer.getvalue()
