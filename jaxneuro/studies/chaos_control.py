"""Liu and Sun (2015): the Hénon map's chaos, and its control by an RBF network."""

from typing import Any

import numpy as np
from jaxtyping import PRNGKeyArray

import jaxneuro as jn
from jaxneuro import maps, plot
from jaxneuro.studies.report import Report, Row, numbers

HENON = maps.OGYHenon(a=1.4, b=0.3)
START = (0.1, 0.1)


def study(key: PRNGKeyArray) -> Report:
    """Analyse the map as the paper does."""
    fixed_points = maps.periodic_orbits(HENON, 1, START, key=key)
    rows, figure = _analysis(fixed_points)
    remarks = ["The paper's eigenvalues come from the Jacobian of the map's other form."]
    return Report("Chaos control of the Hénon map", rows, remarks, {"analysis": figure})


def _analysis(fixed_points: maps.Orbits) -> tuple[list[Row], Any]:
    a, b = fixed_points
    spectrum = maps.lyapunov_spectrum(HENON, START, 1_000_000)
    doublings = maps.period_doublings(HENON.replace(a=0.2), "a", START, stop=1.1).values
    exponents = f"{numbers(spectrum.exponents)} (± {spectrum.error[0]:.4f})"
    rows = [
        Row("fixed points A, B", "0.8839, -1.5839", numbers(fixed_points.points[:, 0, 0])),
        Row("eigenvalues at A", "-2.5907, 0.1158", numbers(a.multipliers.real)),
        Row("stability of B", "stable", f"{b.kind}: {numbers(b.multipliers.real)}"),
        Row("period doublings in a", "0.36, 0.9", numbers(doublings)),
        Row("Lyapunov exponents", "0.418", exponents),
        Row("Kaplan-Yorke dimension", "not given", f"{spectrum.kaplan_yorke:.4f}"),
    ]
    values = np.linspace(0, 1.4, 1200)
    curve = jn.sweep(
        lambda a: maps.largest_exponent(HENON.replace(a=a), START, 10_000), {"a": values}
    )
    orbit = maps.trajectory(HENON, START, 30_000, burn_in=100)
    figure, axes = plot.panels(2, 2)
    plot.orbits(a, ax=plot.attractor(orbit, ax=axes[0])).set_title("The attractor, with A")
    plot.states(orbit.trace[:200, 0], ax=axes[1], label="x").set_title("Without control")
    diagram = maps.bifurcation_diagram(HENON, "a", values, START, keep=1000)
    plot.bifurcation(diagram, ax=axes[2]).set_title("The route to chaos")
    plot.exponents(curve, ax=axes[3]).set_title("Chaos is where the exponent is above 0")
    return rows, figure
