"""What a study hands back, and how it is printed and written."""

import csv
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from scipy.stats import binomtest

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
    figures: dict[str, Any]

    def __str__(self) -> str:
        table: list[tuple[str, ...]] = [Row._fields, *self.rows]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        table.insert(1, tuple("-" * width for width in widths))
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
        return "\n".join([self.title, "", *lines, "", *self.remarks])

    def write(self, folder: Path, name: str) -> list[Path]:
        """Write `name.csv` and a PNG for each figure, and return their paths."""
        paths = [folder / f"{name}.csv"]
        with paths[0].open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([Row._fields, *self.rows])
        for label, figure in self.figures.items():
            paths.append(folder / f"{name}-{label}.png")
            figure.savefig(paths[-1], dpi=130)
        return paths


def rate(successes: int, runs: int) -> str:
    """A share with its 95% Wilson interval."""
    low, high = binomtest(int(successes), runs).proportion_ci(method="wilson")
    return f"{successes / runs:.3f} [{low:.3f}, {high:.3f}]"


def numbers(values: Any, digits: int = 4) -> str:
    """Numbers in a row."""
    return ", ".join(f"{float(value):.{digits}f}" for value in values)
