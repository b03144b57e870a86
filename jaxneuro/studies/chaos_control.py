"""Liu and Sun (2015): the Hénon map's chaos, and its control by an RBF network."""

from typing import Any

import numpy as np
from jaxtyping import PRNGKeyArray

import jaxneuro as jn
from jaxneuro import control, maps, plot
from jaxneuro.plot.style import Figure
from jaxneuro.studies.report import Report, Row, numbers

HENON = maps.OGYHenon(a=1.4, b=0.3)
START = (0.1, 0.1)
BOUNDS, STARTS = (0.01, 0.05, 0.2), 1000


def study(key: PRNGKeyArray) -> Report:
    """Analyse the map, and then control it, as the paper does."""
    fixed_points = maps.periodic_orbits(HENON, 1, START, key=key)
    analysis_rows, analysis_figure = _analysis(fixed_points)
    control_rows, control_figure = _control(fixed_points[0], key)
    remarks = [
        "The paper's eigenvalues come from the Jacobian of the map's other form, and its gain is",
        f"the one for a = 1.29. Capture is the mean, over {STARTS:,} starts on the attractor,",
        "of the steps until the state stays within 1e-3 of A.",
    ]
    figures = {"analysis": analysis_figure, "control": control_figure}
    return Report("Chaos control of the Hénon map", analysis_rows + control_rows, remarks, figures)


def _control(target: maps.Orbit, key: PRNGKeyArray) -> tuple[list[Row], Figure]:
    def controllers(bound: float) -> dict[str, control.Controller]:
        linear = control.ogy(HENON, "a", target, max_perturbation=bound)
        return {
            "OGY": linear,
            "RBF copy": control.imitate(linear, key=key),
            "learnt RBF": control.learn(HENON, "a", target, max_perturbation=bound, key=key),
            "targeting": control.targeting(HENON, "a", target, max_perturbation=bound),
        }

    by_bound = {bound: controllers(bound) for bound in BOUNDS}
    starts = maps.trajectory(HENON, START, 50 * STARTS, burn_in=100, every=50).trace
    widest: Any = by_bound[max(BOUNDS)]
    example = control.simulate(HENON, widest["RBF copy"], START, 300, start=100)
    offset = np.abs(example.state - target.points[0]).max()
    rows = [
        Row("OGY gain", "1.840, -0.30", numbers(widest["OGY"].gain)),
        Row(
            "RBF control from step 100",
            "holds A",
            f"captured in {example.capture_time:.0f} steps; ends {offset:.0e} from A",
        ),
    ]
    figure, axes = plot.panels(1, 3, size=(4.4, 3.6))
    plot.control(example, ax=axes[0], start=100).set_title("The RBF controller")
    plot.control(example, ax=axes[1], start=100, show="perturbation").set_title("Its perturbation")
    for name, steps in {
        "OGY": 12_000,
        "RBF copy": 12_000,
        "learnt RBF": 2000,
        "targeting": 200,
    }.items():
        runs = (
            control.simulate(HENON, by_bound[b][name], starts, steps, record=False) for b in BOUNDS
        )
        means = [float(run.capture_time.mean()) for run in runs]
        rows.append(
            Row(f"capture at bounds {numbers(BOUNDS, 2)}: {name}", "not given", numbers(means, 1))
        )
        axes[2].loglog(BOUNDS, means, "x--" if name == "RBF copy" else "o-", label=name)
    axes[2].set(xlabel="bound on the perturbation", ylabel="mean steps to capture", title="Capture")
    axes[2].legend(fontsize="small")
    return rows, figure


def _analysis(fixed_points: maps.Orbits) -> tuple[list[Row], Figure]:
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
