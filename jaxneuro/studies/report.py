"""What a study hands back, and how it is printed and written."""

import csv
import io
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

lazy from scipy.stats import binomtest

from jaxneuro.core.files import atomically
from jaxneuro.plot.style import Figure

_PNG_HEADER = 24  # bytes, which end with the width and the height
LOST = "lost"  # the papers' tables did not survive in the copies that we have


class Row(NamedTuple):
    """One quantity, as the paper gives it and as measured here."""

    quantity: str
    paper: str
    measured: str


@dataclass
class Report:
    """A study's table, its remarks, and its figures by name."""

    title: str
    rows: list[Row]
    remarks: list[str]
    figures: dict[str, Figure]

    def __str__(self) -> str:
        table: list[tuple[str, ...]] = [Row._fields, *self.rows]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        table.insert(1, tuple("-" * width for width in widths))
        lines = ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in table]
        return "\n".join([self.title, "", *lines, "", *self.remarks])

    def write(self, folder: Path, name: str) -> list[Path]:
        """Write `name.csv` and a PNG for each figure, and return their paths.

        Only what an earlier run wrote is replaced; if anything else is in the way, nothing is.
        """
        table = io.StringIO()
        csv.writer(table).writerows([Row._fields, *self.rows])
        contents = {folder / f"{name}.csv": table.getvalue().encode()}
        for label, figure in self.figures.items():
            image = io.BytesIO()
            figure.savefig(image, format="png", dpi=130)
            contents[folder / f"{name}-{label}.png"] = image.getvalue()
        for path, content in contents.items():
            if path.exists() and not _is_like(path.read_bytes(), content):
                raise ValueError(f"{path} is not this study's own: move it, or pass another --out.")
        for path, content in contents.items():
            with atomically(path) as file:
                file.write(content)
        return list(contents)


def _is_like(old: bytes, new: bytes) -> bool:
    """Whether a run of this study wrote the old file, perhaps before it had its last rows."""
    before = _outline(old)
    return len(before) > 1 and before == _outline(new)[: len(before)]


def _outline(content: bytes) -> list:
    """What stays the same from one run to the next, whatever is measured."""
    if content.startswith(b"\x89PNG"):
        return [content[:_PNG_HEADER], b"Software\0Matplotlib" in content]
    rows = csv.reader(content.decode(errors="replace").splitlines())
    return [(row[:2], len(row)) for row in rows]


def rate(successes: int, runs: int) -> str:
    """A share with its 95% Wilson interval."""
    low, high = binomtest(int(successes), runs).proportion_ci(method="wilson")
    return f"{successes / runs:.3f} [{low:.3f}, {high:.3f}]"


def numbers(values: Iterable, digits: int = 4) -> str:
    """Numbers in a row."""
    return ", ".join(f"{float(value):.{digits}f}" for value in values)
