"""A file's lines, and a table of numbers as people and spreadsheets write them."""

import csv
import gzip
import re
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

_LARGEST = 2**30  # bytes
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


def file_error(path: Path, message: str, line: int | None = None) -> ValueError:
    """A refusal that names its place."""
    place = f"{path}, line {line}" if line else path
    return ValueError(f"{place}: {message}{'' if message.endswith('?') else '.'}")


def read_lines(path: Path) -> list[str]:
    """Those of a text file, or of one whose name ends in `.gz`."""
    opened = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        # Numbers are ASCII, so a byte that is not UTF-8 can spoil only a name or a comment.
        with opened(path, "rt", encoding="utf-8-sig", errors="replace") as file:
            text = file.read(_LARGEST)
    except EOFError, zlib.error, gzip.BadGzipFile:
        raise file_error(path, "this is cut off, or was not made by gzip: fetch it again") from None
    if len(text) == _LARGEST:
        raise file_error(path, "it holds over 1 GB of text: build the problem from arrays")
    if "\0" in text:
        raise file_error(path, "this is binary or UTF-16: unpack it, or save it as UTF-8 text")
    return text.split("\n")


class Row(NamedTuple):
    line: int
    cells: list[str]


def rows_of(lines: list[str]) -> list[Row]:
    """The cells of each line that is neither blank nor a comment."""
    kept = [
        (number, line.replace("−", "-"))
        for number, line in enumerate(lines, start=1)
        if line.strip(' \t;,"') and not line.lstrip().startswith(("#", "%", "sep="))
    ]
    sample = [line for _, line in kept[len(kept) // 2 :][:50]]
    marks = [mark for mark in ";\t|," if all(mark in line.strip() for line in sample)]
    # "1,5 2,5" has decimal commas, where "1, 5" and "New York,5" have none.
    is_spaced = all(
        len(line.split()) > 1 and all(map(is_number, line.split())) and ", " not in line
        for line in sample
    )
    if not marks or is_spaced:
        return [Row(number, line.split()) for number, line in kept]
    rows = []
    for number, line in kept:
        cells = [
            cell.strip()
            for cell in next(csv.reader([line], delimiter=marks[0], skipinitialspace=True))
        ]
        while cells and not cells[-1]:
            cells.pop()
        rows.append(Row(number, cells))
    margin = min(
        (next(i for i, cell in enumerate([*row.cells, "x"]) if cell) for row in rows), default=0
    )
    return [Row(row.line, row.cells[margin:]) for row in rows if row.cells]


def is_number(cell: str) -> bool:
    """Whether this is one, with a decimal point or a decimal comma."""
    return _NUMBER.fullmatch(cell) is not None


def numbers(path: Path, rows: list[Row], columns: list[int] | None = None) -> np.ndarray:
    """These columns' numbers, or all of them, row after row."""
    cells = [
        (row.line, cell)
        for row in rows
        for cell in (row.cells if columns is None else [row.cells[i] for i in columns])
    ]
    for line, cell in cells:
        if not is_number(cell):
            raise file_error(path, f"{cell[:40]!r} is not a plain number: write it as 1234.5", line)
    commas = [(line, cell) for line, cell in cells if "," in cell]
    has_points = any("." in cell for _, cell in cells)
    if commas and (has_points or all(_GROUPED.fullmatch(cell) for _, cell in commas)):
        message = f"the comma in {commas[0][1]!r} may mark decimals or thousands"
        raise file_error(path, f"{message}: write every number as 1234.5", commas[0][0])
    values = np.array([cell.replace(",", ".") for _, cell in cells], float)
    if not np.isfinite(values).all():
        raise file_error(
            path, "a number is too large: correct it", cells[np.argmin(np.isfinite(values))][0]
        )
    return values
