"""Reading TSPLIB instances and tours."""

import math
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from jaxneuro.core.arrays import Scalar
from jaxneuro.problems.text import file_error, read_lines
from jaxneuro.problems.tours import MOST_IN_A_MATRIX, Cities, require_matrix_fits
from jaxneuro.problems.tsp import TSP
from jaxneuro.problems.tsplib_metrics import METRICS, degrees

_KEYS = {
    *("NAME", "TYPE", "COMMENT", "DIMENSION", "CAPACITY", "EDGE_WEIGHT_TYPE"),
    *("EDGE_WEIGHT_FORMAT", "EDGE_DATA_FORMAT", "NODE_COORD_TYPE", "DISPLAY_DATA_TYPE"),
}
_SECTIONS = {"NODE_COORD_SECTION", "EDGE_WEIGHT_SECTION", "DISPLAY_DATA_SECTION", "TOUR_SECTION"}
_KEYWORD = re.compile(r"([A-Za-z]\w*)\s*(:?)\s*(.*)")

# EDGE_WEIGHT_FORMAT: (the triangle's indices, its offset from the diagonal). The matrix is
# symmetric, so one triangle by columns is the other by rows.
_TRIANGLES: dict[str, tuple[Callable, int]] = {
    "UPPER_ROW": (np.triu_indices, 1),
    "LOWER_COL": (np.triu_indices, 1),
    "UPPER_DIAG_ROW": (np.triu_indices, 0),
    "LOWER_DIAG_COL": (np.triu_indices, 0),
    "LOWER_ROW": (np.tril_indices, -1),
    "UPPER_COL": (np.tril_indices, -1),
    "LOWER_DIAG_ROW": (np.tril_indices, 0),
    "UPPER_DIAG_COL": (np.tril_indices, 0),
}
_ROUNDED = {"EUC_2D": "nearest", "EUC_3D": "nearest", "CEIL_2D": "up"}


def read_tsplib(path: str | os.PathLike[str], **penalties: Scalar) -> TSP | Cities:
    """Read a symmetric or asymmetric TSPLIB instance.

    Args:
        path: The file. One that cannot be read exactly raises a `ValueError`.
        penalties: `TSP`'s `A`, `B` and `D`.

    Returns:
        The `TSP`, or `Cities` for over 3,000 Euclidean ones. The file's city 1 is city 0 there.
    """
    file = _parse(Path(path))
    kind = file.word("TYPE", default="TSP")
    if kind not in ("TSP", "ATSP"):
        raise file.error(f"TYPE is {kind}, but only TSP and ATSP files hold such a problem", "TYPE")
    cities = file.dimension()
    metric = file.word("EDGE_WEIGHT_TYPE")
    if cities > MOST_IN_A_MATRIX and metric in _ROUNDED and not penalties:
        axes = METRICS[metric][0]
        return Cities(_points(file, "NODE_COORD_SECTION", cities, axes), _ROUNDED[metric])  # type: ignore[arg-type]
    require_matrix_fits(cities)
    points = None
    if metric == "EXPLICIT":
        distances = _explicit_distances(file, cities)
    elif metric in METRICS:
        axes, measure = METRICS[metric]
        points = _points(file, "NODE_COORD_SECTION", cities, axes)
        distances = measure(points)
        if metric == "GEO":
            points = degrees(points)[:, ::-1]  # longitude across, latitude up
    else:
        known = ", ".join(["EXPLICIT", *METRICS])
        message = f"EDGE_WEIGHT_TYPE {metric} is unknown: use one of {known}"
        raise file.error(message, "EDGE_WEIGHT_TYPE")
    if "DISPLAY_DATA_SECTION" in file.sections:
        points = _points(file, "DISPLAY_DATA_SECTION", cities, 2)
    elif points is None and file.sections.get("NODE_COORD_SECTION"):
        axes = 3 if file.word("NODE_COORD_TYPE", default="") == "THREED_COORDS" else 2
        points = _points(file, "NODE_COORD_SECTION", cities, axes)
    return TSP(distances, coordinates=points, **penalties)


def read_tour(path: str | os.PathLike[str]) -> np.ndarray:
    """Read the first tour of a TSPLIB tour file.

    Args:
        path: The file.

    Returns:
        The order of the cities, numbered from 0.
    """
    file = _parse(Path(path))
    numbers = file.numbers("TOUR_SECTION")
    tour = numbers[: np.argmax(np.hstack([numbers, -1]) == -1)]
    cities = file.dimension() if "DIMENSION" in file.header else len(tour)
    return _city_numbers(file, "TOUR_SECTION", tour, cities)


@dataclass
class _File:
    path: Path
    header: dict[str, str] = field(default_factory=dict)
    sections: dict[str, list[tuple[int, np.ndarray]]] = field(default_factory=dict)
    line_of: dict[str, int] = field(default_factory=dict)

    def error(self, message: str, where: str | int | None = None) -> ValueError:
        line = self.line_of.get(where) if isinstance(where, str) else where
        return file_error(self.path, message, line)

    def word(self, key: str, default: str | None = None) -> str:
        """A key's first word: some files add a remark after it."""
        words = self.header.get(key, "").upper().split()
        if words:
            return words[0]
        if default is None:
            raise self.error(f"{key} is missing: add a line '{key}: ...' to the header")
        return default

    def dimension(self) -> int:
        word = self.word("DIMENSION")
        if not word.isdecimal() or int(word) == 0:
            raise self.error(f"DIMENSION must be the number of cities, not {word!r}", "DIMENSION")
        return int(word)

    def numbers(self, section: str, expected: int | None = None, reason: str = "") -> np.ndarray:
        if section not in self.sections:
            raise self.error(f"{section} is missing: is the file cut off? Fetch it again")
        numbers = np.concatenate([np.empty(0), *(row for _, row in self.sections[section])])
        if expected is not None and len(numbers) != expected:
            raise self.error(
                f"{section} holds {len(numbers)} numbers, but {reason} needs {expected}: "
                "the file is cut off or its DIMENSION is wrong. Correct it or fetch it again",
                section,
            )
        return numbers


def _parse(path: Path) -> _File:
    file, rows = _File(path), None
    for number, line in enumerate(map(str.strip, read_lines(path)), start=1):
        if keyword := _KEYWORD.fullmatch(line):
            name, colon, rest = keyword[1].upper(), keyword[2], keyword[3]
            if name == "EOF":
                break
            if name.endswith("_SECTION"):
                rows, line = _open_section(file, name, number), rest
            elif colon or name in _KEYS:
                _set_key(file, name, rest, number)
                continue
        if line and rows is None:
            message = f"expected 'KEY: value' or a section, found {line[:40]!r}: is this TSPLIB?"
            raise file.error(f"{message} Remove the line or make it a COMMENT", number)
        if line and rows is not None:
            rows.append((number, _numbers(file, line, number)))
    return file


def _set_key(file: _File, name: str, value: str, line: int) -> None:
    repeated = name in _KEYS - {"COMMENT", "NAME"} and name in file.header
    if repeated and file.header[name].upper() != value.upper():
        raise file.error(f"{name} is given twice, differently: keep one", line)
    file.header[name], file.line_of[name] = value, line


def _open_section(file: _File, name: str, line: int) -> list[tuple[int, np.ndarray]]:
    if name not in _SECTIONS:
        raise file.error(f"{name} cannot be honoured: remove it to solve the plain problem", line)
    if name in file.sections:
        raise file.error(f"{name} is given twice: keep one", line)
    file.line_of[name] = line
    return file.sections.setdefault(name, [])


def _numbers(file: _File, line: str, number: int) -> np.ndarray:
    try:
        return np.array(line.split(), dtype=np.float64)
    except ValueError as error:
        remedy = "write numbers with a decimal point and separate them by spaces"
        raise file.error(f"{str(error)[:80]}: {remedy}", number) from None


def _points(file: _File, section: str, cities: int, axes: int) -> np.ndarray:
    reason = f"DIMENSION {cities} with a number and {axes} coordinates to a city"
    table = file.numbers(section, cities * (axes + 1), reason).reshape(cities, axes + 1)
    for line, row in file.sections[section]:
        if not all(map(math.isfinite, row)):
            raise file.error("a coordinate is not finite: correct it", line)
    return table[np.argsort(_city_numbers(file, section, table[:, 0], cities)), 1:]


def _city_numbers(file: _File, section: str, labels: np.ndarray, cities: int) -> np.ndarray:
    """Renumber from 0. Files count from 1, though a few in circulation count from 0."""
    labels = labels - (0 if 0 in labels else 1)
    if len(labels) != cities or not np.array_equal(np.sort(labels), np.arange(cities)):
        message = f"{section} must name each city from 1 to {cities} once: correct its numbers"
        raise file.error(message, section)
    return labels.astype(np.int32)


def _explicit_distances(file: _File, cities: int) -> np.ndarray:
    layout = file.word("EDGE_WEIGHT_FORMAT")
    reason = f"{layout} with DIMENSION {cities}"
    if layout == "FULL_MATRIX":
        return file.numbers("EDGE_WEIGHT_SECTION", cities**2, reason).reshape(cities, cities)
    if layout not in _TRIANGLES:
        known = ", ".join(["FULL_MATRIX", *_TRIANGLES])
        message = f"EDGE_WEIGHT_FORMAT {layout} is unknown: use one of {known}"
        raise file.error(message, "EDGE_WEIGHT_FORMAT")
    indices, offset = _TRIANGLES[layout]
    side = cities - abs(offset)
    weights = file.numbers("EDGE_WEIGHT_SECTION", side * (side + 1) // 2, reason)
    rows, columns = indices(cities, offset)
    distances = np.zeros((cities, cities))
    distances[rows, columns] = distances[columns, rows] = weights
    return distances
