"""Spectra of flows: their accuracy against diffrax, and their speed against three peers."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

import jaxneuro as jn
from bench.harness import Case, compare, in_fresh_process, installed, table
from bench.published_flows import FLOWS
from jaxneuro import flows

DURATION, BURN_IN, RHO = 500, 25, np.linspace(27.999, 28.001, 1024)


def lorenz(s, rho):
    return jnp.array([10 * (s[1] - s[0]), s[0] * (rho - s[2]) - s[1], s[0] * s[1] - 8 / 3 * s[2]])


def coupled(s, rho):
    """Two Lorenz systems, joined by x."""
    pull = 0.5 * (s[3] - s[0])
    (a, b, c), (d, e, f) = lorenz(s[:3], rho), lorenz(s[3:], rho)
    return a + pull, b, c, d - pull, e, f


def ours(interface, flow=flows.Lorenz, x0=(1, 1, 1), count=1024, duration=DURATION):
    def exponents(rho):
        return flows.lyapunov_spectrum(flow(rho=rho), x0, duration, burn_in=BURN_IN).exponents

    return {
        "sweep": lambda: jn.sweep(exponents, {"rho": RHO[:count]}).values,
        "vmap": partial(jax.jit(jax.vmap(exponents)), RHO[:count]),
        "plain": partial(exponents, 28.0),
    }[interface]


def heyoka_batches(every, count=256):
    """Variational equations in batch mode on every core, orthonormalised `every` so often."""
    import heyoka as hy

    x, y, z = hy.make_vars("x", "y", "z")
    field = [(x, 10 * (y - x)), (y, x * (hy.par[0] - z) - y), (z, x * y - 8 / 3 * z)]
    system, width = hy.var_ode_sys(field, hy.var_args.vars), hy.recommended_simd_size()
    cores = range(os.cpu_count())
    integrators = [hy.taylor_adaptive_batch(system, np.ones((3, width)), tol=1e-6) for _ in cores]

    def run(integrator, values):
        found = []
        for rho in values.reshape(-1, width):
            integrator.pars[0], integrator.state[:3], logs = rho, 1, 0
            integrator.state[3:] = np.eye(3).reshape(9, 1)
            integrator.set_time(0.0)
            for time in range(every, BURN_IN + DURATION + 1, every):
                integrator.propagate_until(float(time))
                frame, triangle = np.linalg.qr(integrator.state[3:].T.reshape(-1, 3, 3))
                integrator.state[3:] = frame.reshape(-1, 9).T
                logs += (time > BURN_IN) * np.log(abs(triangle.diagonal(0, 1, 2)) + 1e-300)
            found.append(logs / DURATION)
        return np.vstack(found)

    def call():
        with ThreadPoolExecutor(len(cores)) as pool:
            return np.vstack(list(pool.map(run, integrators, np.split(RHO[:count], len(cores)))))

    return call


def lyapax_batch(fn=lorenz, x0=(1.0, 1, 1), count=256, dt=0.01):
    import lyapax

    def exponents(rho):
        step = lyapax.rk4_step(lambda s: jnp.asarray(fn(s, rho)), dt)
        options = {"renorm_every": 25, "t_transient": BURN_IN}
        steps = round(DURATION / dt)
        return lyapax.lyapunov_spectrum(step, jnp.array(x0), dt, steps, **options).exponents

    return partial(jax.jit(jax.vmap(exponents)), RHO[:count])


def pynamicalsys_orbit():
    from pynamicalsys import ContinuousDynamicalSystem

    system = ContinuousDynamicalSystem(model="lorenz system")
    system.integrator("rk45", atol=1e-6, rtol=1e-6)
    options = {"parameters": [10, 28, 8 / 3], "transient_time": BURN_IN}
    return partial(system.lyapunov, [1.0, 1, 1], 2000, **options)


def mean_exponents(prepare):
    jax.config.update("jax_enable_x64", True)
    return ", ".join(f"{x:.4f}" for x in np.mean(prepare()(), axis=0))


def by_diffrax(field, x0, duration):
    """The largest exponent and the mean divergence, with their errors, from a tight solve."""
    import diffrax

    def rate(t, state, _):
        x, v = state[:2]
        slope, pushed = jax.jvp(field, [x], [v])
        growth = v @ pushed / (v @ v)
        return slope, pushed - growth * v, jnp.stack([growth, jnp.trace(jax.jacfwd(field)(x))])

    times = duration * np.linspace(0.05, 1.05, 21)
    start = jnp.array(x0, float), jnp.linspace(1, 2, len(x0)), jnp.zeros(2)
    sums = diffrax.diffeqsolve(
        *(diffrax.ODETerm(rate), diffrax.Dopri8(), 0, times[-1], None, start),
        saveat=diffrax.SaveAt(ts=times),
        stepsize_controller=diffrax.PIDController(1e-10, 1e-10),
        max_steps=None,
    ).ys[2]
    rates = np.diff(sums, axis=0) / (duration / 20)
    return rates.mean(axis=0), rates.std(axis=0, ddof=1) / 20**0.5


def accuracy(name, duration=5000):
    jax.config.update("jax_enable_x64", True)
    fn, x0 = FLOWS[name]
    (largest, divergence), errors = by_diffrax(lambda s: jnp.array(fn(*s)), x0, duration)

    def spectrum(speed):
        flow = flows.Flow(lambda s: [speed * part for part in fn(*s)])
        found = flows.lyapunov_spectrum(flow, x0, duration / speed)
        return found.exponents / speed, found.error / speed

    exponents, error = map(np.asarray, jn.sweep(spectrum, {"speed": [1, 1e-3, 1e3]}).values)
    misses = [
        abs(exponents[:, 0] - largest) / np.hypot(error[:, 0], errors[0]),
        (abs(exponents) / error).min(axis=1),
        abs(exponents.sum(axis=1) - divergence) / (2**0.5 * errors[1] + error.min(axis=1)),
    ]
    return [name, f"{exponents[0, 0]:.4f}", f"{largest:.4f}", *(f"{x.max():.1f}" for x in misses)]


def case(name, work, prepare, *arguments, needs=None, **options):
    return Case(name, partial(prepare, *arguments), work, needs, x64=True, **options)


def tables():
    many, few, wide = 1024 * DURATION, 256 * DURATION, (1.0, 1, 1, 2, 3, 4)
    own = [case("`sweep`", many, ours, "sweep"), case("`jit(vmap)`", many, ours, "vmap")]
    peers = [
        case("heyoka, QR once a unit of time", few, heyoka_batches, 1, needs="heyoka"),
        case("lyapax, RK4 with dt = 0.01", few, lyapax_batch, needs="lyapax"),
    ]
    bare = case("heyoka without QR", few, heyoka_batches, BURN_IN + DURATION, needs="heyoka")
    title = f"1,024 Lorenz spectra of {DURATION} units of time; the peers take 256"
    yield compare(title, "units of time", own, [*peers, bare])
    rows = [
        [x.name, in_fresh_process(mean_exponents, x.prepare)]
        for x in [own[0], *peers]
        if installed(x.needs)
    ]
    yield table("Their means; published: 0.9056, 0, -14.5723", ["Case", "Exponents"], rows)
    yield compare(
        "One Lorenz spectrum",
        "units of time",
        [case("plain call", 2000, ours, "plain", flows.Lorenz, (1, 1, 1), 1, 2000)],
        [case("pynamicalsys, RK45 at 1e-6", 2000, pynamicalsys_orbit, needs="pynamicalsys")],
    )
    yield compare(
        "256 spectra of a user's 6-D flow; the peer takes 32",
        "units of time",
        [case("`sweep`", few, ours, "sweep", partial(flows.Flow, coupled), wide, 256)],
        [case("lyapax", 32 * DURATION, lyapax_batch, coupled, wide, 32, needs="lyapax")],
    )
    if installed("diffrax"):
        header = ["Flow", "Largest", "By diffrax", "Their gap", "The zero", "Sum less divergence"]
        title = "Misses in standard errors: the worst with time scaled by 1, 1e-3 and 1e3"
        yield table(
            title, header, ThreadPoolExecutor(2).map(partial(in_fresh_process, accuracy), FLOWS)
        )
