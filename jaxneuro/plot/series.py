"""Values over time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jaxneuro.plot.style import labelled, legend, trace_of


def states(
    run: Any,
    *,
    ax: Axes | None = None,
    label: str = "state",
    names: Sequence[str] = (),
    every: int = 1,
    **style: Any,
) -> Axes:
    """Each component of a trace against the step. `every` is the run's own thinning."""
    trace = trace_of(run)
    ax = labelled(ax, "step", label)
    lines = ax.plot(every * np.arange(1, len(trace) + 1), trace, **{"linewidth": 1, **style})
    for line, name in zip(lines, names, strict=False):
        line.set_label(name)
    if names:
        legend(ax)
    return ax


def energy(run: Any, *, ax: Axes | None = None, every: int = 1, **style: Any) -> Axes:
    """The energy against the step, from a run with `record=network.energy`."""
    return states(run, ax=ax, label="energy", every=every, **style)
