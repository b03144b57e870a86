"""A problem from a table: coordinates, edges or a matrix, with or without headings and names."""

import re
from collections import Counter
from pathlib import Path

import numpy as np
lazy from scipy.spatial.distance import cdist

from jaxneuro.problems.forms import max_cut, qubo
from jaxneuro.problems.labels import Labels
from jaxneuro.problems.problem import Problem
from jaxneuro.problems.text import Row, file_error, is_number, numbers
from jaxneuro.problems.tours import require_matrix_fits
from jaxneuro.problems.tsp import TSP

_AXES = {"x": "x", "y": "y", "z": "z", "lat": "lat", "latitude": "lat"}
_AXES |= dict.fromkeys(["lon", "lng", "long", "longitude"], "lon")
_ENDS = {"source", "target", "from", "to", "u", "v", "i", "j"}
_SUMS = re.compile(r"(grand |sub)?(totals?|sum|mean|average|summe)\W*", re.IGNORECASE)
_EARTH = 6371.0088  # the mean radius, in km


def from_table(path: Path, kind: str | None, rows: list[Row]) -> Problem:
    """The problem that these rows hold."""
    header, body = _split(path, rows)
    width = len(body[0].cells)
    is_numeric = [
        2 * sum(is_number(row.cells[i]) for row in body) > len(body) for i in range(width)
    ]
    words = [re.split(r"[^a-z]+", cell.lower().strip("_( "))[0] for cell in header]
    axes = {_AXES[word]: i for i, word in enumerate(words) if word in _AXES}
    if len(axes) < sum(word in _AXES for word in words):
        raise file_error(path, "two columns are headed as one coordinate: keep one")
    columns = [i for i in range(width) if is_numeric[i]]
    names = _names(body, next((i for i in range(width) if not is_numeric[i]), None))
    if kind in (None, "tour"):
        for wanted in ["x", "y", "z"], ["x", "y"], ["lat", "lon"]:
            if set(wanted) <= set(axes):
                points = numbers(path, body, [axes[x] for x in wanted]).reshape(len(body), -1)
                names = names or _names(
                    body, next((i for i in range(width) if i not in axes.values()), None)
                )
                return _named(
                    _on_earth(path, points) if "lat" in wanted else TSP.from_coordinates(points),
                    names,
                )
    table = numbers(path, body, columns).reshape(len(body), -1)
    if len(columns) == len(body) > 3 or (kind == "qubo" and len(columns) == len(body)):
        if kind not in ("tour", "qubo"):
            raise file_error(path, "a matrix may hold distances or a QUBO: pass kind tour or qubo")
        return _named(TSP(table) if kind == "tour" else qubo(table), names)
    if kind in ("max-cut", "qubo") and width in (2, 3):
        return _of_edges(path, kind, body)
    if kind in (None, "tour"):
        has_ends = len(_ENDS & set(words)) > 1 or (
            width > 1 and not any(is_numeric[:2]) and len(columns) < 2
        )
        if len(columns) > 2 and _counts(table[:, 0]):
            names, table = names or _names(body, columns[0]), table[:, 1:]
        elif kind is None and (has_ends or _may_be_edges(table)):
            raise file_error(path, "these may be coordinates or edges: pass kind tour or max-cut")
        if not has_ends and (table.shape[1] == 2 or (table.shape[1] == 3 and kind and not header)):
            return _named(TSP.from_coordinates(table), names)
        raise file_error(
            path, "cannot tell which columns are coordinates: head them x, y and any z"
        )
    raise file_error(path, f"a table of {width} columns holds no problem of the kind {kind}")


def _split(path: Path, rows: list[Row]) -> tuple[list[str], list[Row]]:
    """Any headings, and the rows of data. Titles above them are passed over."""
    width = Counter(len(row.cells) for row in rows[::-1] if len(row.cells) > 1).most_common(1)
    if not width:
        raise file_error(path, "it is no table of coordinates or edges, nor TSPLIB, Gset or QAPLIB")
    full = [row for row in rows if len(row.cells) == width[0][0]]
    usual = [is_number(cell) for cell in full[len(full) // 2].cells]

    def is_data(row: Row) -> bool:
        if not any(usual):  # edges between names
            return row is not full[0] or len(_ENDS & {x.lower() for x in row.cells}) < 2
        return any(is_number(cell) and own for cell, own in zip(row.cells, usual, strict=False))

    first = next(
        i
        for i, row in enumerate(rows)
        if is_data(row) and (len(row.cells) > 1 or i + 1 == len(rows))
    )
    # A title may hold a year, but then it stands above the headings.
    headed = [
        i for i, row in enumerate(rows[:8]) if len(row.cells) == len(usual) and not is_data(row)
    ]
    first = headed[0] + 1 if headed and headed[0] > first and rows[headed[0]] is full[0] else first
    header = rows[first - 1].cells if first and len(rows[first - 1].cells) == len(usual) else []
    for row in rows[first:]:
        if len(row.cells) != len(usual):
            message = (
                f"expected {len(usual)} cells, as in the other rows, but found {len(row.cells)}"
            )
            raise file_error(path, f"{message}: correct or remove the row", row.line)
        if any(map(_SUMS.fullmatch, row.cells)):
            raise file_error(path, "this row looks like a total: remove it", row.line)
    if len(rows[first:]) < 2:
        raise file_error(path, "a table needs two rows of data or more: is it cut off?")
    return header, rows[first:]


def _names(body: list[Row], column: int | None) -> tuple:
    """A column's cells, if they can name the rows."""
    cells = [] if column is None else [row.cells[column] for row in body]
    if all(cell.isdecimal() for cell in cells):
        return tuple(map(int, cells)) if len(set(cells)) == len(cells) else ()
    return tuple(cells) if len(set(cells)) == len(cells) else ()


def _named(problem: Problem, names: tuple) -> Problem:
    size = getattr(problem, "cities", None) or problem.neurons[0]  # type: ignore[attr-defined]
    return problem.changed(labels=Labels(names)) if names else problem.numbered_from_one(size)


def _counts(column: np.ndarray) -> bool:
    return column.min() in (0, 1) and np.array_equal(
        np.sort(column) - column.min(), np.arange(len(column))
    )


def _may_be_edges(table: np.ndarray) -> bool:
    ends = table[:, :2]
    if (
        ends.shape[1] < 2
        or np.any(ends % 1 != 0)
        or ends.min() not in (0, 1)
        or np.any(ends[:, 0] == ends[:, 1])
    ):
        return False
    return len(np.unique(ends)) > 0.8 * np.ptp(ends)


def _of_edges(path: Path, kind: str, body: list[Row]) -> Problem:
    weights = numbers(path, body, [2]) if len(body[0].cells) == 3 else np.ones(len(body))
    pairs = [tuple(int(x) if x.isdecimal() else x for x in row.cells[:2]) for row in body]
    sums: dict[tuple, float] = {}
    for pair, weight in zip(pairs, weights, strict=True):
        sums[pair] = sums.get(pair, 0) + weight
    return max_cut(sums) if kind == "max-cut" else qubo(sums)


def _on_earth(path: Path, degrees: np.ndarray) -> TSP:
    """With great-circle distances, in km."""
    if np.abs(degrees[:, 0]).max() > 90 or np.abs(degrees[:, 1]).max() > 360:
        raise file_error(path, "a latitude or a longitude is out of range: give them in degrees")
    require_matrix_fits(len(degrees))
    north, east = np.radians(degrees).T
    points = np.column_stack(
        [np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)]
    )
    return TSP(
        2 * _EARTH * np.arcsin(np.minimum(cdist(points, points) / 2, 1)),
        coordinates=degrees[:, ::-1],
    )
