"""Rows that grow at the end, stored column by column so that scanning one field is quick."""

from typing import Any

import numpy as np

from spec_slam.geometry.poses import Array


def at_most(rows: Array, count: int) -> Array:
    """Evenly spread, with the first and the last."""
    return rows if len(rows) <= count else rows[np.arange(count) * (len(rows) - 1) // max(count - 1, 1)]


def rows_of(ids: Array, among: Array) -> Array:
    """Where each id stands in an unsorted column that has it."""
    order = np.argsort(among)
    return order[np.searchsorted(among, ids, sorter=order)]


class Table:
    def __init__(self, dtype: np.dtype[Any]) -> None:
        self._columns = {name: np.zeros(0, dtype[name]) for name in dtype.names or ()}
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, name: str) -> Array:
        return self._columns[name][: self._size]

    def append(self, count: int, **values: Any) -> Array:
        """Gives the new rows' numbers. Columns that are not named are zero."""
        start, self._size = self._size, self._size + count
        for name, column in self._columns.items():
            if len(column) < self._size:
                self._columns[name] = np.zeros((3 * self._size // 2, *column.shape[1:]), column.dtype)
                self._columns[name][:start] = column[:start]
            self[name][start:] = values.get(name, 0)
        return np.arange(start, self._size)

    def take(self, rows: Array, dtype: np.dtype[Any]) -> Array:
        taken = np.empty(len(rows), dtype)
        for name in dtype.names or ():
            taken[name] = self[name].take(rows, axis=0)
        return taken

    def keep(self, kept: Array) -> None:
        """Drops the rows where `kept` is false; later rows move up. It is quickest when those are near the end."""
        if not kept.all():
            first, size = int(kept.argmin()), int(kept.sum())
            for _, column in self.columns():
                column[first:size] = column[first:][kept[first:]]
            self._size = size

    def sort(self, name: str) -> None:
        order = np.argsort(self[name], kind="stable")
        for _, column in self.columns():
            column[:] = column[order]

    def columns(self) -> list[tuple[str, Array]]:
        return [(name, self[name]) for name in self._columns]
