"""Reading the text files that users write, with one-line errors that say where."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path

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


def read_fields(path: Path) -> Iterator[tuple[str, list[str]]]:
    """The lines of a CSV file, quoted or not. A spreadsheet quotes the heading too."""
    for place, line in read_lines(path):
        try:
            fields = [field.strip() for field in next(csv.reader([line], skipinitialspace=True))]
        except csv.Error as error:
            raise InputError(f"{place}: {error}") from None
        if any(fields) and not fields[0].startswith("#"):
            yield place, fields


def read_columns(path: Path, count: int, meaning: str) -> list[list[float]]:
    """The first columns of a CSV file, as numbers."""
    rows = []
    for place, fields in read_fields(path):
        numbers = parse_numbers(" ".join(fields[:count]), place)
        if len(numbers) != count:
            raise InputError(f"{place}: got {len(numbers)} values; expected {meaning}")
        rows.append(numbers)
    return rows
