"""Analysis of maps, against pynamicalsys's own kernels on every core."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

import jaxneuro as jn
from bench.harness import Case, compare
from jaxneuro import maps

PEER = "pynamicalsys"
BURN_IN, SITES = 1000, 32


def hyperchaotic(x, a):
    return jnp.array([a - x[1] ** 2 - 0.1 * x[2], x[0], x[1]])


def lattice(x, a):
    y = 4 * x * (1 - x)
    return (1 - a) * y + a / 2 * (jnp.roll(y, 1) + jnp.roll(y, -1))


# name: (the map at a value of a, the start, the range of a)
SYSTEMS = {
    "henon": (maps.Henon, np.full(2, 0.1), (1.0, 1.4)),
    "3d": (lambda a: maps.Map(hyperchaotic, a=a), np.full(3, 0.1), (1.4, 1.76)),
    "lattice": (
        lambda a: maps.Map(lattice, a=a),
        np.random.default_rng(0).random(SITES),
        (0.05, 0.4),
    ),
}


def spectra(interface, system, points, steps, dtype=jnp.float64):
    make, x0, span = SYSTEMS[system]
    values = np.linspace(*span, points)

    def exponents(a):
        return maps.lyapunov_spectrum(make(a), x0, steps, burn_in=BURN_IN, dtype=dtype).exponents

    return {
        "sweep": partial(jn.sweep, exponents, {"a": values}),
        "vmap": partial(jax.jit(jax.vmap(exponents)), values),
        "plain": partial(exponents, span[1]),
        "jit": partial(jax.jit(exponents), span[1]),
        "grad": partial(jax.jit(jax.grad(lambda a: exponents(a)[0])), 0.2),
    }[interface]


def peer_model(system):
    from numba import njit
    from pynamicalsys.discrete_time import models

    def step_3d(u, p):
        return np.array([p[0] - u[1] ** 2 - 0.1 * u[2], u[0], u[1]])

    def jacobian_3d(u, p, *_):
        return np.array([[0.0, -2 * u[1], -0.1], [1.0, 0.0, 0.0], [0.0, 1.0, 0.0]])

    def step_lattice(u, p):
        y = 4 * u * (1 - u)
        return (1 - p[0]) * y + p[0] / 2 * (np.roll(y, 1) + np.roll(y, -1))

    def jacobian_lattice(u, p, *_):
        matrix = np.zeros((SITES, SITES))
        for i in range(SITES):
            slope = 4 - 8 * u[i]
            matrix[i, i] = (1 - p[0]) * slope
            matrix[i - 1, i] = matrix[(i + 1) % SITES, i] = p[0] / 2 * slope
        return matrix

    if system == "henon":
        return models.henon_map, models.henon_map_jacobian
    pair = (step_3d, jacobian_3d) if system == "3d" else (step_lattice, jacobian_lattice)
    return tuple(map(njit, pair))


def peer_spectra(system, points, steps, method):
    from numba import njit, prange
    from pynamicalsys.discrete_time.lyapunov import lyapunov_er, lyapunov_qr

    (step, jacobian), (_, x0, span) = peer_model(system), SYSTEMS[system]
    total, dim = steps + BURN_IN, len(x0)

    @njit
    def by_angle(p):
        return lyapunov_er(x0.copy(), p, total, step, jacobian, None, False, BURN_IN, np.e)[0]

    @njit
    def by_qr(p):
        return lyapunov_qr(
            x0.copy(), p, total, step, jacobian, dim, None, method, False, BURN_IN, np.e
        )[0]

    kernel = by_angle if method == "ER" else by_qr

    @njit(parallel=True)
    def all_values(values):
        out = np.empty((len(values), dim))
        for i in prange(len(values)):
            out[i] = kernel(np.array([values[i], 0.3])).ravel()
        return out

    return partial(all_values, np.linspace(*span, points))


def peer_orbit(steps, method):
    from pynamicalsys import DiscreteDynamicalSystem

    henon = DiscreteDynamicalSystem(model="henon map")
    options = {"parameters": [1.4, 0.3], "transient_time": BURN_IN}
    if method is None:
        return partial(henon.trajectory, [0.1, 0.1], steps + BURN_IN, **options)
    return partial(henon.lyapunov, [0.1, 0.1], steps + BURN_IN, method=method, **options)


def diagram(points, keep, carry=False):
    values = np.linspace(1, 1.4, points)
    return partial(
        maps.bifurcation_diagram, maps.Henon(), "a", values, [0.1, 0.1], keep=keep, carry=carry
    )


def peer_diagram(points, keep):
    from numba import njit, prange
    from pynamicalsys.discrete_time.trajectory import generate_trajectory

    step, _ = peer_model("henon")

    @njit(parallel=True)
    def all_values(values):
        out = np.empty((len(values), keep, 2))
        for i in prange(len(values)):
            parameters = np.array([values[i], 0.3])
            out[i] = generate_trajectory(np.full(2, 0.1), parameters, keep + BURN_IN, step, BURN_IN)
        return out

    return partial(all_values, np.linspace(1, 1.4, points))


def other(name):
    henon, start, grid = maps.Henon(), [0.1, 0.1], np.linspace(-2, 2, 512)
    plane = {"a": np.linspace(0, 1.4, 512), "b": np.linspace(0, 0.3, 512)}
    return {
        "orbit": partial(maps.trajectory, henon, start, 10**6, burn_in=BURN_IN),
        "plane": partial(
            jn.sweep, lambda a, b: maps.lyapunov_spectrum(maps.Henon(a, b), start, 1000), plane
        ),
        "search": partial(maps.periodic_orbits, henon, 18, start, key=jax.random.key(1)),
        "refine": partial(maps.refine_orbit, henon, [1.0, 0.0], 2),
        "doublings": partial(maps.period_doublings, maps.Henon(a=0.2), "a", start, 1.1),
        "period": partial(maps.attractor_period, henon, start),
        "basins": partial(maps.basins, maps.Henon(a=1.07), grid, grid),
    }[name]


def case(name, work, prepare, *arguments, needs=None):
    return Case(
        name, partial(prepare, *arguments), work, needs, x64=True, comparable=name != "grad"
    )


def sweep_table(title, system, points, steps, methods, extras=()):
    # The peer's burn-in skips the tangent vectors, so neither side is credited with it.
    size, few = (system, points, steps), max(points // 8, 4)
    ours = [("`sweep`", "sweep", jnp.float64), ("`jit(vmap)`", "vmap", jnp.float64), *extras]
    return compare(
        f"{title}: {points:,} values × {steps:,} steps",
        "steps",
        [case(name, points * steps, spectra, how, *size, dtype) for name, how, dtype in ours],
        [
            case(
                f"{PEER} {m} under `prange`, {few} values",
                few * steps,
                peer_spectra,
                system,
                few,
                steps,
                m,
                needs=PEER,
            )
            for m in methods
        ],
    )


def tables():
    float32 = [("`sweep`, float32 (the peer is float64)", "sweep", jnp.float32)]
    yield sweep_table("Hénon spectra", "henon", 4096, 10_000, ["ER", "QR"], float32)
    yield sweep_table("Spectra of a user's 3-D map", "3d", 1024, 10_000, ["QR"])
    yield sweep_table("Spectra of a 32-site lattice", "lattice", 32, 2000, ["QR", "QR_HH"])
    yield compare(
        "One Hénon spectrum of 1e6 steps",
        "steps",
        [case(how, 1e6, spectra, how, "henon", 1, 10**6) for how in ("plain", "jit", "grad")],
        [
            case(f"{PEER} `lyapunov`, {m}", 1e6, peer_orbit, 10**6, m, needs=PEER)
            for m in ("ER", "QR")
        ],
    )
    yield compare(
        "One Hénon trajectory of 1e6 steps",
        "steps",
        [case("`trajectory`", 1e6, other, "orbit")],
        [case(f"{PEER} `trajectory`", 1e6, peer_orbit, 10**6, None, needs=PEER)],
    )
    for points, keep in (500, 200), (5000, 1000):
        work = points * (keep + BURN_IN)
        yield compare(
            f"Hénon bifurcation diagram: {points:,} values, {keep:,} points each",
            "steps",
            [
                case("fresh starts", work, diagram, points, keep),
                case("`carry=True` (sequential)", work, diagram, points, keep, True),
            ],
            [case(f"{PEER} under `prange`", work, peer_diagram, points, keep, needs=PEER)],
        )
    yield compare(
        "Other analyses of the Hénon map",
        "steps",
        [
            case("512 × 512 plane of spectra, 1,000 steps", 512**2 * 1000, other, "plane"),
            case("all 233 orbits of period 18", 0, other, "search"),
            case("`refine_orbit`, period 2", 0, other, "refine"),
            case("four period doublings", 0, other, "doublings"),
            case("`attractor_period`", 0, other, "period"),
            case("512 × 512 basins", 0, other, "basins"),
        ],
    )
