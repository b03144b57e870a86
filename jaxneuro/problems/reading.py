"""`read`: any file of a problem, known by what it holds."""

import os
import re
from pathlib import Path

import numpy as np
import scipy.sparse

from jaxneuro.core.checks import require_choice
from jaxneuro.problems.assignments import assignment
from jaxneuro.problems.forms import max_cut, qubo
from jaxneuro.problems.problem import Problem
from jaxneuro.problems.tables import from_table
from jaxneuro.problems.text import Row, file_error, is_number, numbers, read_lines, rows_of
from jaxneuro.problems.tsplib import read_tsplib

KINDS = "tour", "max-cut", "qubo", "assignment"
_TSPLIB = re.compile(
    r"\s*(DIMENSION|EDGE_WEIGHT_TYPE|NODE_COORD_SECTION)\b\s*(:|\w*\s*$)", re.IGNORECASE
)
_MOST_VARIABLES = 10**7


def read(path: str | os.PathLike[str], kind: str | None = None) -> Problem:
    """Read a problem from a file, which may be gzipped.

    It takes TSPLIB, tables of coordinates, edge lists (Gset, Biq Mac, or a table), Biq Mac's
    QUBOs, QAPLIB, and square matrices. Variables that a file numbers from 1 are numbered from 0
    in a solution; `by_label` gives the file's own numbers or names.

    Args:
        path: The file. One that cannot be read exactly raises a `ValueError` with the cause.
        kind: `"tour"`, `"max-cut"`, `"qubo"` or `"assignment"`, where the content cannot tell.

    Returns:
        The problem.
    """
    path = Path(path)
    if kind is not None:
        require_choice("kind", kind, KINDS)
    lines = read_lines(path)
    if any(map(_TSPLIB.match, lines[:200])):
        _require_kind(path, kind, "tour")
        problem = read_tsplib(path)
        return problem.numbered_from_one(problem.cities)
    rows = rows_of(lines)
    if not rows:
        raise file_error(path, "it is empty")
    # A library's file opens with its size, perhaps after a title.
    head = next((i for i, row in enumerate(rows[:5]) if all(map(is_number, row.cells))), 0)
    sizes, body = rows[head].cells, rows[head + 1 :]
    if (
        all(x.isdecimal() for x in sizes)
        and body
        and not any(is_number(x) for row in rows[:head] for x in row.cells[-1:])
    ):
        widths, count = {len(row.cells) for row in body}, sum(len(row.cells) for row in body)
        if len(sizes) == 2 and len(body[0].cells) == 3 and count != 2 * int(sizes[0]) ** 2:
            return _from_entries(path, kind, rows[head], body)
        if len(sizes) == 2 and widths == {3} and len(body) == int(sizes[1]):
            return _from_entries(path, kind, rows[head], body)
        if (
            len(sizes) == 1
            and len(widths) == 1
            and len(body) == int(sizes[0])
            and kind != "assignment"
        ):
            return from_table(path, kind, body)
        if (
            len(sizes) == 1
            or kind == "assignment"
            or (count == 2 * int(sizes[0]) ** 2 and widths != {len(sizes)})
        ):
            return _from_qaplib(path, kind, rows[head], body)
    return from_table(path, kind, rows)


def _require_kind(path: Path, kind: str | None, *found: str) -> None:
    if kind not in (None, *found):
        raise file_error(path, f"it holds a problem of the kind {' or '.join(found)}, not {kind}")


def _from_qaplib(path: Path, kind: str | None, head: Row, body: list[Row]) -> Problem:
    n, values = int(head.cells[0]), numbers(path, body)
    if len(values) != 2 * n * n or not n:
        message = f"a size of {n} needs {2 * n * n} numbers for QAPLIB, or {n} rows of coordinates"
        raise file_error(
            path, f"{message}, but {len(values)} numbers follow: is it cut off?", head.line
        )
    _require_kind(path, kind, "assignment")
    return assignment(*values.reshape(2, n, n))


def _from_entries(path: Path, kind: str | None, head: Row, body: list[Row]) -> Problem:
    """`nodes entries`, and then `i j weight` for each, with nodes numbered from 1."""
    _require_kind(path, kind, "max-cut", "qubo")
    n, count = map(int, head.cells)
    if not 0 < n <= _MOST_VARIABLES:
        raise file_error(
            path, f"{n:,} variables is not within the limit of {_MOST_VARIABLES:,}", head.line
        )
    if wrong := next((row for row in body if len(row.cells) != 3), None):
        raise file_error(path, "expected two nodes and a weight: correct or remove it", wrong.line)
    if len(body) != count:
        raise file_error(
            path,
            f"this promises {count} entries, but {len(body)} follow: is it cut off?",
            head.line,
        )
    table = numbers(path, body).reshape(-1, 3)
    ends, weights = table[:, :2] - 1, table[:, 2]
    if (outside := np.any((ends % 1 != 0) | (ends < 0) | (ends >= n), axis=1)).any():
        raise file_error(path, f"nodes must be numbered from 1 to {n}", body[outside.argmax()].line)
    (i, j), names = ends.astype(int).T, [x.lower() for x in path.suffixes]
    if kind == "max-cut" or (kind is None and not np.any(i == j) and ".sparse" not in names):
        return max_cut(ends, weights, nodes=n).numbered_from_one(n)
    if len(np.unique(np.sort(ends, axis=1), axis=0)) < len(np.unique(ends, axis=0)):
        raise file_error(
            path, "a pair is listed in both orders, but an entry stands for both: keep one"
        )
    matrix = scipy.sparse.coo_array((np.where(i == j, 1, 2) * weights, (i, j)), (n, n))
    return qubo(matrix).numbered_from_one(n)
