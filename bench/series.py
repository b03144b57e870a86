"""From one measured variable: exponents and dimensions beside nolds, forecasts beside pyEDM."""

import itertools
import warnings
from functools import partial

import jax
import numpy as np

import jaxneuro as jn
from bench.harness import (
    in_fresh_process,
    installed,
    peak_megabytes,
    seconds,
    table,
    timed,
    with_range,
)
from bench.recordings import DEVELOPMENT, UNSEEN, coloured_noise, noisy_sine

NAMED = {
    name: DEVELOPMENT[name]
    for name in ("Hénon", "Ikeda", "Lorenz", "Rössler", "Mackey-Glass", "Lozi", "Rucklidge")
}
DRAWS = 50


def exponent(x, dt=1):
    return jn.series.largest_exponent(x, key=jax.random.key(1), dt=dt)


def by_nolds(name, *arguments, **options):
    import nolds

    with warnings.catch_warnings(action="ignore"):
        return getattr(nolds, name)(*arguments, **options)


def exponents():
    rows = []
    for name, source in (NAMED | UNSEEN).items():
        cases = enumerate([0, 0, 0.01, 0.01, 0.02, 0.02], start=20)
        found = [exponent(source.sample(5000, noise, draw), source.dt) for draw, noise in cases]
        ratios = [x.value / source.exponent for x in found]
        within = sum(abs(x.value - source.exponent) < 2 * x.error for x in found)
        peer = "skipped"
        if installed("nolds"):
            rate = by_nolds("lyap_r", source.sample(5000, 0.01, 22)) / source.dt
            peer = f"{rate / source.exponent:.2f}"
        label = name + " (unseen)" * (name in UNSEEN)
        rows.append([label, with_range(ratios, ".2f"), sum(x.chaotic for x in found), within, peer])
    for make in coloured_noise, noisy_sine:
        found = [exponent(make(5000, 100 + draw)) for draw in range(DRAWS)]
        within = sum(abs(x.value) < 2 * x.error for x in found) if make is noisy_sine else ""
        rows.append(
            [f"{make.__name__}, {DRAWS} draws", "", sum(x.chaotic for x in found), within, ""]
        )
    return rows


def analysis(rows, peer):
    x = DEVELOPMENT["Lorenz"].sample(rows, draw=20)
    calls = partial(exponent, x), partial(jn.series.correlation_dimension, x)
    if peer:
        times = [timed(partial(by_nolds, *call))[1] for call in [("lyap_r", x), ("corr_dim", x, 4)]]
        return [f"nolds, {rows:,}", "", *map(seconds, times), f"{peak_megabytes():.0f}", ""]
    (_, cold), (_, warm), (found, counting) = map(timed, (calls[0], *calls))
    times = map(seconds, (cold, warm, counting))
    return [
        f"ours, {rows:,}",
        *times,
        f"{peak_megabytes():.0f}",
        f"{found.value:.3f} ± {found.error:.3f}",
    ]


def valid_steps(forecast, truth):
    return np.argmax(np.append(np.abs(forecast - truth), np.inf) > 0.4 * truth.std())


def by_s_map(x, steps, lags, delay, theta):
    """pyEDM's S-map (Sugihara, 1994), fed its own forecasts."""
    import pandas as pd
    import pyEDM

    frame = pd.DataFrame({"time": np.arange(1, len(x) + 1), "x": x})
    spans = {"lib": [1, len(x)], "pred": [len(x) - 1, len(x)], "E": lags, "tau": -delay}
    with warnings.catch_warnings(action="ignore"):
        found = pyEDM.SMap(frame, "x", "x", theta=theta, generateSteps=steps, **spans)
    return found["predictions"]["Predictions"].to_numpy()[-steps:]


def share_held(model, x, steps=200):
    """One forecast's misses come in a run, so it takes many."""
    held = []
    for origin in range(3000, len(x), steps):
        ahead, truth = model.forecast(steps, series=x[:origin]), x[origin : origin + steps]
        held.append((ahead.lower <= truth) & (truth <= ahead.upper))
    return np.mean(held)


def forecasts(name, steps):
    ours, theirs, held = [], [], []
    for draw in 20, 21, 22:
        x, truth = np.split(DEVELOPMENT[name].sample(3000 + steps, draw=draw), [3000])
        model = jn.series.fit(x, key=jax.random.key(1))
        ours.append(valid_steps(model.forecast(steps).mean, truth))
        held.append(share_held(model, DEVELOPMENT[name].sample(6000, draw=draw)))
        settings = itertools.product([(4, 2), (7, 1)], [10, 40])
        theirs.append(
            [valid_steps(by_s_map(x, steps, *form, theta), truth) for form, theta in settings]
        )
    best = np.array(theirs)[:, np.mean(theirs, axis=0).argmax()]
    return [name, with_range(ours, ".0f"), with_range(best, ".0f"), with_range(held, ".0%")]


def tables():
    header = ["Series", "To the published value", "Called chaotic", "Within two errors", "nolds"]
    title = "The largest exponent from 5,000 points: 6 draws, with 0, 1 and 2% noise"
    yield table(title, header, in_fresh_process(exponents))
    cases = [(20_000, False), (100_000, False)] + [(20_000, True)] * installed("nolds")
    header = [
        "Points of Lorenz x",
        "Exponent, first call",
        "Exponent",
        "Dimension",
        "Peak MB",
        "Its value",
    ]
    yield table("Time", header, [in_fresh_process(analysis, *case) for case in cases])
    if installed("pyEDM"):
        rows = [
            in_fresh_process(forecasts, *case) for case in [("Lorenz", 300), ("Mackey-Glass", 500)]
        ]
        header = ["Series", "`series.fit`", "The best of 4 S-maps", "Held by 95% intervals"]
        yield table(
            "Steps, up to 500, until a forecast from 3,000 points is 0.4 deviations off: 3 draws",
            header,
            rows,
        )
