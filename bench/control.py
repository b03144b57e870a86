"""Closed loops against batched NumPy, and how soon each controller captures."""

from functools import partial

import jax
import numpy as np

import jaxneuro as jn
from bench.harness import Case, compare, in_fresh_process, seconds, table, timed
from jaxneuro import control, maps

HENON, LOOPS, STEPS = maps.OGYHenon(), 10_000, 1000


def starts(system, count):
    return np.asarray(maps.trajectory(system, [0.1, 0.1], 41 * count, burn_in=700, every=41).trace)


def build(kind, system=HENON, parameter="a", guess=(1, 1), bound=0.05):
    place, key = (system, parameter, maps.refine_orbit(system, guess)), jax.random.key(1)
    if kind == "learnt":
        return control.learn(*place, max_perturbation=bound, key=key)
    if kind == "targeting":
        return control.targeting(*place, max_perturbation=bound)
    linear = control.ogy(*place, max_perturbation=bound)
    return control.imitate(linear, key=key) if kind == "RBF copy" else linear


def loops(kind, interface):
    controller, x0 = build(kind), starts(HENON, LOOPS)

    def simulate(x, record=False):
        return control.simulate(HENON, controller, x, STEPS, record=record)

    return {
        "plain": partial(simulate, x0),
        "sweep": partial(jn.sweep, simulate, {"x": x0}),
        "vmap": partial(jax.jit(jax.vmap(simulate)), x0),
        "recorded": partial(simulate, x0, True),
        "grad": partial(jax.jit(jax.vmap(jax.grad(lambda x: simulate(x).effort))), x0),
    }[interface]


def in_numpy(kind, record=False):
    """The same loop with capture time and effort. The network runs only where it acts."""
    controller, x0 = jax.device_get(build(kind)), starts(HENON, LOOPS)
    (x_star, y_star), (k_x, k_y) = controller.target[0], controller.gain

    net = jax.tree.map(lambda x: x[0], getattr(controller, "nets", None))

    def network(offsets):
        z = (offsets @ controller.whitening[0].T - net.inputs.mean) / net.inputs.spread
        q = (z**2).sum(axis=1)[:, None] + (net.centres**2).sum(axis=1) - 2 * z @ net.centres.T
        q *= -0.5 / net.widths**2
        y = np.exp(q, out=q) @ net.weights + net.bias
        return (net.outputs.mean + net.outputs.spread * y - controller.at_target).clip(-0.05, 0.05)

    def simulate():
        (x, y), effort, last_away = x0.T.copy(), np.zeros(LOOPS), np.zeros(LOOPS, np.int32)
        trace = np.empty((STEPS * record, 3, LOOPS))
        for step in range(STEPS):
            dx, dy = x - x_star, y - y_star
            p = k_x * dx + k_y * dy
            acts = np.abs(p) <= 0.05
            p *= acts
            if kind == "RBF copy":
                p[acts] = network(np.stack([dx[acts], dy[acts]], axis=1))
            last_away[dx * dx + dy * dy > 1e-6] = step
            effort += p * p
            x, y = 1.4 + p - x * x + 0.3 * y, x
            if record:
                trace[step, 0], trace[step, 1], trace[step, 2] = x, y, p
        return last_away, effort, trace

    return simulate


def captures(name, system, parameter, guess, bound):
    row, x0 = [name, bound], starts(system, 1000)
    for kind, steps in {
        "OGY": 60_000,
        "RBF copy": 60_000,
        "targeting": 1000,
        "learnt": 3000,
    }.items():
        controller, building = timed(partial(build, kind, system, parameter, guess, bound))
        runs = control.simulate(system, controller, x0, steps, record=False)
        held = np.abs(runs.state - controller.target[0]).max(axis=1) < 1e-6
        row.append(
            f"{runs.capture_time[held].mean():.1f}"
            + ("" if held.all() else f" ({(~held).sum()} not held)")
        )
    return [*row, seconds(building)]


def all_captures():
    settings = [
        ("Hénon, a = 1.4, b = 0.3", HENON, "a", (1, 1), 0.05),
        ("Hénon, a = 1.4, b = 0.3", HENON, "a", (1, 1), 0.01),
        ("Hénon, a = 1.35, b = 0.3", maps.OGYHenon(1.35), "a", (1, 1), 0.05),
        ("Hénon, a = 1.55, b = 0.2", maps.OGYHenon(1.55, 0.2), "a", (1, 1), 0.05),
        ("Hénon, a = 1.55, b = 0.2", maps.OGYHenon(1.55, 0.2), "a", (1, 1), 0.01),
        ("Ikeda, u = 0.9", maps.Ikeda(), "u", (0.53, 0.25), 0.05),
    ]
    return [captures(*setting) for setting in settings]


def speed():
    def case(name, prepare, *arguments, **options):
        return Case(name, partial(prepare, *arguments), LOOPS * STEPS, x64=True, **options)

    names = {"plain": "`simulate`", "sweep": "`sweep`", "vmap": "`jit(vmap)`"}
    for kind in ("OGY", "RBF copy"):
        cases = [case(name, loops, kind, how) for how, name in names.items()]
        cases.append(case("`jit(vmap(grad))`", loops, kind, "grad", comparable=False))
        title = f"10,000 closed loops of 1,000 steps, float64, not recorded: {kind}"
        yield compare(title, "steps", cases, [case("batched NumPy", in_numpy, kind)])
    ours, peer = (
        case("`simulate`", loops, "OGY", "recorded"),
        case("batched NumPy", in_numpy, "OGY", True),
    )
    yield compare("The same, recorded: OGY", "steps", [ours], [peer])


def tables():
    yield from speed()
    header = ["Map", "Bound", "OGY", "RBF copy", "Targeting", "Learnt", "Time to learn"]
    yield table(
        "Mean steps to capture, over 1,000 starts on the attractor",
        header,
        in_fresh_process(all_captures),
    )
