"""Indicators over a plane of starts, against pynamicalsys's own kernels on every core."""

from functools import partial

import numpy as np

import jaxneuro as jn
from bench.harness import Case, in_fresh_process, installed, measure, seconds, table
from jaxneuro import maps

SIDE, STEPS, KICK = 64, 1000, 1.5
AXIS = (np.arange(SIDE) + 0.5) / SIDE
STANDARD = maps.Standard(KICK)
OURS = {
    "finite-time exponents": lambda x: maps.finite_time_exponents(
        STANDARD, x, STEPS, 100, burn_in=0
    ),
    "covariant vectors": lambda x: maps.covariant_vectors(STANDARD, x, 100, burn_in=450),
    "SALI": lambda x: maps.alignment(STANDARD, x, STEPS).sali,
    "GALI": lambda x: maps.alignment(STANDARD, x, STEPS).gali,
    "rotation number": lambda x: maps.rotation_number(STANDARD, x, STEPS, burn_in=0),
    "escape time": lambda x: maps.escape_time(STANDARD, x, STEPS, ([0.3, 0], [6, 7])),
    "basin entropy": None,
}


def labels():
    return np.random.default_rng(0).integers(3, size=(1000, 1000))


def ours(name):
    if name == "basin entropy":
        return partial(maps.basin_entropy, labels())
    grid = {"x": 2 * np.pi * AXIS, "p": 2 * np.pi * AXIS}
    return partial(jn.sweep, lambda x, p: OURS[name]([x, p]), grid)


def peer(name):
    from numba import njit, prange
    from pynamicalsys.common.basin_analysis import basin_entropy
    from pynamicalsys.discrete_time import clv, escape, gali, lyapunov, models, rotation, sali

    if name == "basin entropy":
        return partial(basin_entropy, labels().astype(float), 5)
    step, jacobian, p = models.standard_map, models.standard_map_jacobian, np.array([KICK])
    box = np.array([[0.3, 6], [0, 7]]) / (2 * np.pi)
    local, vectors = lyapunov.lyapunov_er, clv.compute_clvs
    smaller, general, turns = sali.sali, gali.gali_k, rotation.rotation_number
    leaving = escape.escape_time_exiting
    kernel = njit(
        {
            # Its windows are a Python loop over this kernel, which is here called once.
            "finite-time exponents": lambda u: local(u, p.copy(), STEPS, step, jacobian)[0].sum(),
            "covariant vectors": lambda u: vectors(
                u, p.copy(), 100, step, jacobian, 2, 0, 450, 450
            )[0].sum(),
            "SALI": lambda u: smaller(u, p.copy(), STEPS, step, jacobian, None)[0].sum(),
            "GALI": lambda u: general(u, p.copy(), STEPS, step, jacobian, 2)[0].sum(),
            "rotation number": lambda u: turns(u, p.copy(), STEPS, step),
            "escape time": lambda u: leaving(u, p.copy(), step, STEPS, box)[1],
        }[name]
    )

    @njit(parallel=True)
    def plane(starts):
        out = np.empty(len(starts))
        for i in prange(len(starts)):
            out[i] = kernel(starts[i].copy())
        return out

    return partial(plane, np.stack(np.meshgrid(AXIS, AXIS), axis=-1).reshape(-1, 2))


def tables():
    rows = []
    for name in OURS:
        own = in_fresh_process(measure, Case(name, partial(ours, name), x64=True))
        row = [name, seconds(own.warm), seconds(own.cold), f"{own.peak_megabytes:.0f}"]
        if installed("pynamicalsys"):
            its = in_fresh_process(measure, Case(name, partial(peer, name)))
            row += [seconds(its.warm), seconds(its.cold), f"{its.warm / own.warm:.1f}×"]
        rows.append(row)
    header = ["Indicator", "Warm", "First call", "Peak MB", "Peer", "Its first call", "Ratio"]
    yield table(
        f"The standard map, {SIDE} × {SIDE} starts of {STEPS:,} steps, float64", header, rows
    )
