"""Zhang, Tian and Han (2015): a chaotic swarm designs an RBF network for Schwefel's function."""

import functools
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
from jaxtyping import Array, PRNGKeyArray
lazy from scipy.stats import mannwhitneyu

import jaxneuro as jn
from jaxneuro import plot, problems, rbf
from jaxneuro.plot.style import Axes, Figure
from jaxneuro.studies.report import Report, Row
from jaxneuro.swarm import PSO, SACPSO

SAMPLES, TRAINING, REPEATS, RUNS = 100, 80, 3, 24
ROUNDS = 800  # a third of the default, to keep the study short
# The paper does not say which of Schwefel's functions it used, or on what domain.
VARIANTS = {
    "Schwefel 2.26, 1-D, ±500": (problems.schwefel(1), 500),
    "Schwefel 2.26, 2-D, ±50": (problems.schwefel(2), 50),
    "Schwefel 2.26, 2-D, ±500": (problems.schwefel(2), 500),
    "Schwefel 1.2, 2-D, ±100": (problems.schwefel_1_2(2), 100),
    "Schwefel 2.22, 2-D, ±10": (problems.schwefel_2_22(2), 10),
    "Schwefel 1.2, 4-D, ±100": (problems.schwefel_1_2(4), 100),
}
LANDSCAPES = {"Rastrigin": problems.rastrigin(10), "Rosenbrock": problems.rosenbrock(10)}
ABLATIONS = {
    "SACPSO": SACPSO(),
    "no schedules": SACPSO(schedules=False),
    "no chaos": SACPSO(chaos=False),
    "no mutation": SACPSO(mutation=False),
    "no crossover": SACPSO(crossover=False),
    "plain PSO": PSO(),
}


def study(key: PRNGKeyArray) -> Report:
    """The 80/20 experiment, and what each of the swarm's operators is worth."""
    network_rows, network_figure = _networks(key)
    ablation_rows, ablation_figure = _ablation(key)
    remarks = [
        "Errors are summed absolute test errors as a share of that of predicting the mean, the",
        f"median of {REPEATS} draws. The swarm has {ROUNDS} rounds; 'plain' is k-means and LMS",
        "at the swarm's size limit.",
        f"The ablation gives the median of {RUNS} runs of 20,000 evaluations; 'better' and 'worse'",
        "compare with the whole SACPSO, by a rank test at the 1% level.",
    ]
    figures = {"networks": network_figure, "ablation": ablation_figure}
    return Report("SACPSO-RBF", network_rows + ablation_rows, remarks, figures)


def _networks(key: PRNGKeyArray) -> tuple[list[Row], Figure]:
    rows, (figure, axes) = [], plot.panels(2, 2)
    shown = dict(zip(list(VARIANTS)[:2], axes.reshape(2, 2), strict=True))
    keys = list(jax.random.split(key, REPEATS))
    for name, (problem, reach) in VARIANTS.items():
        draws = [_experiment(problem, reach, k) for k in keys]
        errors = {
            label: np.median(
                [
                    np.abs(d[label] - d["true"]).sum() / np.abs(d["mean"] - d["true"]).sum()
                    for d in draws
                ]
            )
            for label in ("swarm", "plain")
        }
        rows.append(
            Row(name, "the swarm wins", f"swarm {errors['swarm']:.3f}, plain {errors['plain']:.3f}")
        )
        if name in shown:
            _draw(draws[0], name, *shown[name])
    return rows, figure


def _experiment(problem: problems.Box, reach: float, key: PRNGKeyArray) -> dict[str, np.ndarray]:
    data_key, fit_key = jax.random.split(key)
    X = np.asarray(
        jax.random.uniform(data_key, (SAMPLES, *problem.neurons), minval=-reach, maxval=reach)
    )
    y = np.asarray(problem.values(X))  # type: ignore[arg-type]
    units = rbf.Swarm().default_units(TRAINING, X.shape[1], 1)
    found = {"true": y[TRAINING:], "mean": y[:TRAINING].mean()}
    for label, method in {"swarm": rbf.Swarm(steps=ROUNDS), "plain": rbf.LMS()}.items():
        net = rbf.fit(X[:TRAINING], y[:TRAINING], method, key=fit_key, units=units)
        found[label] = np.asarray(net.predict(X[TRAINING:]))
    return found


def _draw(found: dict[str, np.ndarray], name: str, left: Axes, right: Axes) -> None:
    samples = np.arange(1, len(found["true"]) + 1)
    left.plot(samples, found["true"], "ko", fillstyle="none", label="true")
    for label in ("swarm", "plain"):
        left.plot(samples, found[label], ".-", linewidth=0.6, label=label)
        right.plot(samples, found[label] - found["true"], ".-", linewidth=0.6, label=label)
    for ax, quantity in (left, "prediction"), (right, "error"):
        ax.set(xlabel="test sample", ylabel=quantity, title=name, xticks=samples[4::5])
        ax.legend(fontsize="small")


def _height(landscape: Array, x: Array) -> Array:
    """One function for all the landscapes, so that each swarm is compiled once."""
    return jax.lax.switch(landscape, [box.fn for box in LANDSCAPES.values()], x)


def _ablation(key: PRNGKeyArray) -> tuple[list[Row], Figure]:
    rows, (figure, axes) = [], plot.panels(1, 2)
    for number, ((name, own), ax) in enumerate(zip(LANDSCAPES.items(), axes, strict=True)):
        box = problems.Box(jax.tree_util.Partial(_height, np.int32(number)), own.lower, own.upper)
        run = functools.partial(jn.trials, box, key=key, runs=RUNS, steps=500, history=True)
        with ThreadPoolExecutor(2) as pool:  # most of the time goes on compiling
            results = dict(zip(ABLATIONS, pool.map(run, ABLATIONS.values()), strict=True))
        whole = np.asarray(results["SACPSO"].value)
        for label, result in results.items():
            median = np.median(result.value)
            differs = mannwhitneyu(np.asarray(result.value), whole).pvalue < 0.01
            verdict = (
                ("better" if median < np.median(whole) else "worse")
                if differs
                else "no clear change"
            )
            measured = f"{median:.3g}" if label == "SACPSO" else f"{median:.3g} ({verdict})"
            rows.append(Row(f"10-D {name}, {label}", "not given", measured))
            plot.convergence(result, ax=ax, label=label, optimum=0).set_title(f"10-D {name}")
    return rows, figure
