"""Problems as people have them: dicts, labelled edges, networkx graphs, dimod models."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from jaxtyping import Array, Int

from jaxneuro.core.arrays import as_real, is_traced


class Labels(NamedTuple):
    """The variables' names, and what an answer calls a bit that is off."""

    names: Sequence[Hashable]
    off: int = 0


class Edges(NamedTuple):
    """Pairs of numbered nodes."""

    ends: Int[np.ndarray, "edges 2"]
    weights: Array
    names: tuple[Hashable, ...]

    def matrix(self) -> scipy.sparse.csr_array:
        """With each weight at its pair's row and column; repeats add up."""
        if is_traced(self.weights):
            raise ValueError("A dict's values cannot be traced: pass an array, or a BCOO.")
        return scipy.sparse.csr_array((self.weights, tuple(self.ends.T)), 2 * (len(self.names),))


def is_graph(source: object) -> bool:
    """Whether this is a graph of networkx's."""
    return all(hasattr(source, name) for name in ("nodes", "edges", "is_directed"))


def is_model(source: object) -> bool:
    """Whether this is a binary quadratic model of dimod's."""
    return all(hasattr(source, name) for name in ("linear", "quadratic", "offset", "vartype"))


def is_labelled(source: object) -> bool:
    """Whether `edges_of` must number its nodes."""
    return isinstance(source, Mapping) or is_graph(source)


def edges_of(source: Any, more_names: Iterable[Hashable] = ()) -> Edges:
    """From a graph, a dict by pairs, or pairs that may each have a weight after them."""
    if is_graph(source):
        rows, more_names = (
            list(source.edges(data="weight", default=1)),
            [*source.nodes, *more_names],
        )
    elif isinstance(source, Mapping):
        rows = [
            (*pair, x) if isinstance(pair, tuple) and len(pair) == 2 else ()
            for pair, x in source.items()
        ]
    else:
        table = source.to_numpy() if hasattr(source, "columns") else source
        rows = [
            () if isinstance(row, str) else (*row, 1) if len(row) == 2 else tuple(row)
            for row in table
        ]
    if any(len(row) != 3 for row in rows):
        raise ValueError("Each edge or key must be a pair of labels, as in {('a', 'b'): 1.5}.")
    names = numbered([*more_names, *(name for row in rows for name in row[:2])])
    index = {name: i for i, name in enumerate(names)}
    ends = np.array([(index[a], index[b]) for a, b, _ in rows], int).reshape(-1, 2)
    return Edges(ends, as_real([weight for *_, weight in rows]), names)


def numbered(labels: Iterable[Hashable]) -> tuple[Hashable, ...]:
    """Each label once, in the order met; but 0, 1, 2, ... in any order keep their own numbers."""
    names = tuple(dict.fromkeys(x.item() if isinstance(x, np.generic) else x for x in labels))
    if not names:
        raise ValueError("The problem has no variables: give it at least one.")
    return tuple(sorted(names)) if all(type(name) is int for name in names) else names  # type: ignore[type-var]


def from_model(model: Any) -> tuple[Edges, np.ndarray, bool]:
    """A model's couplings and linear terms, and whether its variables are spins."""
    if not hasattr(model.vartype, "name"):
        raise ValueError("Only a binary quadratic model can be read: convert it to one first.")
    edges = edges_of(dict(model.quadratic), model.linear)
    return (
        edges,
        np.array([float(model.linear[x]) for x in edges.names]),
        model.vartype.name == "SPIN",
    )
