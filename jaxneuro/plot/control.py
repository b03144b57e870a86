"""A closed loop over time."""

from matplotlib.axes import Axes

from jaxneuro.control import Simulation
from jaxneuro.core.checks import require_choice
from jaxneuro.plot.series import states
from jaxneuro.plot.style import ACCENT, legend


def control(
    simulation: Simulation, *, ax: Axes | None = None, show: str = "state", start: int | None = None
) -> Axes:
    """The first coordinate of the `"state"`, or the `"perturbation"`, with the switch-on marked.

    Args:
        simulation: One recorded loop.
        ax: Where to draw; by default, on new axes.
        show: `"state"` or `"perturbation"`.
        start: The step of the switch-on.

    Returns:
        The axes.

    Example:
        >>> run = jn.control.simulate(jn.maps.Henon(), None, [0, 0], 50)
        >>> ax = jn.plot.control(run, start=20)
    """
    require_choice("show", show, ("state", "perturbation"))
    if simulation.states is None or simulation.perturbations is None or simulation.status.ndim:
        raise ValueError("A plot needs one loop, simulated with record=True.")
    first = simulation.states.reshape(len(simulation.states), -1)[:, 0]
    series, label = (first, "x") if show == "state" else (simulation.perturbations, show)
    width = 0.4 if len(first) <= 400 else 0  # more lines would merge into a block
    ax = states(series, ax=ax, label=label, marker=".", markersize=3, linewidth=width)
    if start is not None:
        ax.axvline(start, color=ACCENT, linestyle="--", linewidth=1, label="switched on")
        legend(ax, loc="lower right")
    return ax
