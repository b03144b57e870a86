"""The names of a data frame's columns, so that their order does not matter."""

from typing import Any

from jaxneuro.core.arrays import ArrayLike


def column_names(table: Any) -> tuple[str, ...] | None:
    """A frame's distinct names; `None` for anything else."""
    names = tuple(map(str, getattr(table, "columns", ())))
    return names if names and len(set(names)) == len(names) else None


def by_name(table: Any, names: tuple[str, ...] | None) -> ArrayLike:
    """These columns of a frame, or of one row of it. Anything else is taken in its own order."""
    is_frame = hasattr(table, "columns")
    if names is None or not (is_frame or hasattr(table, "iloc")):
        return table
    labels = {str(label): label for label in (table.columns if is_frame else table.index)}
    if missing := [name for name in names if name not in labels]:
        if not is_frame or _are_positions(names) or _are_positions(tuple(labels)):
            return table
        raise ValueError(
            f"The network was fitted on the columns {list(names)}, but {missing} are not among "
            f"{list(labels)}: rename them, or pass .to_numpy() to go by position."
        )
    if not is_frame and _are_positions(names):  # a column of a frame, and not a row
        return table
    return table[[labels[name] for name in names]]


def _are_positions(names: tuple[str, ...]) -> bool:
    return set(names) == set(map(str, range(len(names))))
