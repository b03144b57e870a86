"""Xu, He and Zhang (2008): the six-hump camel and the ten cities."""

import jax
import numpy as np
from jaxtyping import Array, PRNGKeyArray
lazy from scipy.stats import spearmanr

import jaxneuro as jn
from jaxneuro import plot
from jaxneuro.hopfield import Euler, Fourier, Sigmoid
from jaxneuro.plot.style import Figure
from jaxneuro.studies.report import LOST, Report, Row, numbers, rate

RUNS = 2000
GRID = {"alpha": [0, 0.02, 0.05, 0.1, 0.3], "mu": [1.0, 2.0, 3.0, 5.0]}
PLANE = {"alpha": np.linspace(0, 0.15, 13), "mu1": np.linspace(0.5, 10, 14)}
SHORTEST_TOUR = 2.67765
CAMEL_ACTIVATION = Fourier(mu0=3, mu1=3, mu2=3, alpha1=0.1, alpha2=0.1)


def study(key: PRNGKeyArray) -> Report:
    """Run the paper's two experiments."""
    camel_rows, camel_figure = _camel()
    city_rows, city_figure = _ten_cities(key)
    chaos_rows, chaos_figure = _chaos(key)
    remarks = [
        "The paper's dt = 0.5 is past the Euler step's stability limit; 0.2 gives its result.",
        f"Rates are over {RUNS:,} runs of 1,000 steps, with 95% intervals. The paper's tables are",
        "lost; its text says that small ripples help and large ones harm.",
        "The paper does not measure the network's chaos; that is ours.",
    ]
    figures = {"camel": camel_figure, "ten-cities": city_figure, "chaos": chaos_figure}
    return Report("Fourier Hopfield network", camel_rows + city_rows + chaos_rows, remarks, figures)


def _camel() -> tuple[list[Row], Figure]:
    camel = jn.problems.six_hump_camel()

    def descend(activation: Sigmoid, dt: float) -> tuple[np.ndarray, np.ndarray]:
        network = Euler(activation, dt=dt).system(camel)
        path = jn.run(network, [0, 0], 500, record=network.output).trace
        return np.asarray(path), np.asarray(jax.vmap(camel.value)(path))

    path, energies = descend(CAMEL_ACTIVATION, 0.2)
    _, unstable = descend(CAMEL_ACTIVATION, 0.5)
    _, classic = descend(Sigmoid(mu0=3), 0.2)
    last_away = np.flatnonzero(np.abs(path - path[-1]).max(axis=1) > 1e-3)[-1]
    swing = f"swings from {unstable[-100:].min():.2f} to {unstable[-100:].max():.2f}"
    rows = [
        Row("camel: end point, dt = 0.2", "-0.0898, 0.7127", numbers(path[-1])),
        Row("camel: energy, dt = 0.2", "-1.0316", f"{energies[-1]:.4f}"),
        Row("camel: within 1e-3 from step", "under 50", str(last_away + 2)),
        Row("camel: energy, dt = 0.5", "-1.0316", swing),
        Row("camel: energy without ripples", "not given", f"{classic[-1]:.4f}"),
    ]
    figure, axes = plot.panels(2, 2)
    plot.activation(CAMEL_ACTIVATION, ax=axes[0]).set_title("The activation")
    plot.landscape(camel, path, ax=axes[1], window=((-1, -0.2), (1, 1.1))).set_title("The path")
    plot.states(path[:100], ax=axes[2], label="output", names=("x", "y")).set_title("dt = 0.2")
    both = np.stack([energies, unstable], axis=1)[:100]
    plot.energy(both, ax=axes[3], names=("dt = 0.2", "dt = 0.5, as printed")).set_title("Energy")
    return rows, figure


def _ten_cities(key: PRNGKeyArray) -> tuple[list[Row], Figure]:
    cities = jn.problems.ten_cities()

    def cell(alpha: Array, mu: Array) -> dict[str, Array]:
        # Every cell gets the same starts, so that cells differ by their parameters alone.
        method = Euler(Fourier(mu0=1, mu1=mu, mu2=mu, alpha1=alpha, alpha2=alpha), dt=0.4)
        runs = jn.trials(cities, method, key=key, runs=RUNS, steps=1000)
        optimal = runs.value < SHORTEST_TOUR + 1e-4
        best = runs.x[runs.value.argmin()]
        return {"valid": runs.valid.sum(), "optimal": optimal.sum(), "best": best}

    table = jn.sweep(cell, GRID)
    counts = jax.device_get(table.values)
    best = counts["best"][np.unravel_index(counts["optimal"].argmax(), table.status.shape)]
    rows = [Row("ten cities: shortest tour", "2.6776", f"{float(cities.length(best)):.5f}")]
    for (i, j), valid in np.ndenumerate(counts["valid"]):
        alpha, mu = GRID["alpha"][i], GRID["mu"][j]
        if alpha or j == 0:  # without ripples their frequency plays no part
            setting = f"alpha = {alpha}, mu = {mu:g}" if alpha else "alpha = 0"
            measured = f"valid {rate(valid, RUNS)}, optimal {rate(counts['optimal'][i, j], RUNS)}"
            rows.append(Row(f"ten cities: {setting}", LOST, measured))
    figure, axes = plot.panels(1, 3, size=(4.4, 3.6))
    for ax, name in zip(axes, ("valid", "optimal"), strict=False):
        plot.sweep(table, counts[name] / RUNS, ax=ax, label=f"share of runs {name}", vmin=0)
    plot.tour(cities, best, ax=axes[2])
    return rows, figure


def _chaos(key: PRNGKeyArray) -> tuple[list[Row], Figure]:
    """The network as a map: where it is chaotic, and what that does to its tours."""
    activation = Fourier(mu0=3, mu1=6, mu2=3, alpha=0.15)
    camel = Euler(activation, dt=0.5).system(jn.problems.six_hump_camel())
    values, cities = np.linspace(0, 8, 400), jn.problems.ten_cities()
    diagram = jn.maps.bifurcation_diagram(camel, "mu1", values, [0, 0], record=camel.output)
    exponent = jn.maps.largest_exponent(camel, [0, 0])

    def cell(alpha: Array, mu1: Array) -> tuple[Array, Array]:
        method = Euler(Fourier(mu1=mu1, alpha=alpha))
        network, runs = method.system(cities), jn.trials(cities, method, key=key, runs=64)
        largest = jn.maps.largest_exponent(network, network.init(key), 1000, burn_in=200)
        return largest, (runs.value < 1.05 * SHORTEST_TOUR).astype(largest.dtype).mean()

    plane = jn.sweep(cell, PLANE)
    exponents, good = map(np.asarray, plane.values)
    correlation, chaotic = spearmanr(exponents.ravel(), good.ravel())[0], exponents > 0.1
    shares = f"{good[~chaotic].mean():.3f} below, {good[chaotic].mean():.3f} above"
    rows = [
        Row("camel: exponent at mu1 = 6, alpha = 0.15", "not given", f"{exponent:.3f}"),
        Row("ten cities: good tours, by an exponent of 0.1", "not given", shares),
        Row("ten cities: their rank correlation with it", "not given", f"{correlation:.2f}"),
    ]
    figure, axes = plot.panels(2, 2)
    plot.bifurcation(diagram, ax=axes[0]).set(title="The camel's network", ylabel="output x")
    plot.sweep(plane, exponents, ax=axes[1], label="largest exponent").set_title("Ten cities")
    plot.sweep(plane, good, ax=axes[3], label="share of tours within 5% of the shortest")
    axes[2].plot(exponents.ravel(), good.ravel(), "o", markersize=3)
    axes[2].set(xlabel="largest exponent", ylabel="share of good tours")
    return rows, figure
