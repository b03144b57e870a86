"""Each public feature as a function of one number near 1, built for a given size."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

import jaxneuro as jn
from jaxneuro import control, fuzzy, hopfield, maps, problems, rbf, swarm

HENON, START, TARGET = maps.OGYHenon(), [0.1, 0.1], [0.884, 0.884]


def key():
    return jax.random.key(0)


def random(*shape):
    return np.random.default_rng(0).random(shape)


def cities(count):
    return problems.TSP.from_coordinates(random(count, 2))


def graph(nodes):
    return problems.max_cut(np.floor(nodes * random(5 * nodes, 2)))


def samples(rows):
    X = random(rows, 4)
    return X, np.sin(4 * X[:, 0]) + X.prod(axis=1)


def mean_energy(problem, method, runs, steps):
    states = jn.trials(problem, method, key=key(), runs=runs, steps=steps).state
    return jax.vmap(method.system(problem, steps).energy)(states).mean()


def ensemble(build, method):
    def feature(runs):
        problem = build()
        return lambda p: mean_energy(problem, method(p), runs, 100)

    return feature


def network(build, method, runs, steps):
    def feature(size):
        problem = build(size)
        return lambda p: mean_energy(problem, method(p), runs, steps)

    return feature


def polished_tour(count):
    points = random(count, 2)

    def length(p):
        problem = problems.TSP.from_coordinates(points * jnp.array([[1, p]]))
        return jn.minimize(problem, key=key(), steps=20, polish=64).value

    return length


def polished_cut(nodes):
    problem = graph(nodes)
    return lambda p: (
        jn.minimize(
            eqx.tree_at(lambda q: q.bias, problem, p * jnp.asarray(problem.bias)),
            key=key(),
            steps=20,
        ).value
    )


def flock(method):
    def feature(particles):
        box = problems.rastrigin(10)
        return lambda p: jn.trials(box, method(particles, p), key=key(), runs=1, steps=100).value[0]

    return feature


def trajectory(steps):
    return lambda p: maps.trajectory(HENON.replace(a=0.8 * p), START, steps).trace.mean()


def spectrum(steps):
    return lambda p: maps.lyapunov_spectrum(HENON.replace(a=0.8 * p), START, steps).largest


def attractor(steps):
    return lambda p: maps.attractor_period(HENON.replace(a=0.8 * p), START, burn_in=steps).exponent


def diagram(count):
    values = np.linspace(0.1, 0.8, count)
    return lambda p: maps.bifurcation_diagram(
        HENON.replace(b=0.3 * p), "a", values, START
    ).points.mean()


def lattice(x, a):
    """Coupled maps, with a fixed point near 0.7 at every site."""
    return 0.9 * (a - x**2) + 0.1 * jnp.roll(x, 1)


def orbit(sites):
    return lambda p: maps.refine_orbit(
        maps.Map(lattice, a=1.2 * p), np.full(sites, 0.7)
    ).points.sum()


def closed_loop(build):
    def feature(count):
        controller = build(HENON, "a", TARGET, max_perturbation=0.2)
        starts = 0.8 + 0.1 * random(count, 2)
        return lambda p: control.simulate(
            HENON.replace(a=1.39 + p / 100), controller, starts, 100
        ).effort.mean()

    return feature


def fitted(method):
    def feature(rows):
        X, y = samples(rows)
        return lambda p: rbf.fit(X, p * y, method(p), key=key(), units=32)(X[0])

    return feature


def prediction(rows):
    net, X = rbf.RBF.random(4, None, 128, key=key()), random(rows, 4)
    return lambda p: net.replace(widths=p * net.widths).predict(X).mean()


def forecast(steps):
    net = rbf.RBF.random(4, None, 32, key=key())
    return lambda p: rbf.forecast(net.replace(widths=p * net.widths), random(4), steps).mean()


def memory(build):
    def feature(count):
        patterns = random(count, 64)
        return lambda p: build(patterns, fuzzy.Hamacher(p)).recall(patterns[:100] / 2).mean()

    return feature


# A name, which ends with what the size counts; the feature; a small size and a usual one.
TRACEABLE = {
    "`Euler`, ten cities, 100 steps: runs": (
        ensemble(problems.ten_cities, lambda p: hopfield.Euler(dt=0.4 * p)),
        8,
        200,
    ),
    "`TransientChaos`, the same: runs": (
        ensemble(problems.ten_cities, lambda p: hopfield.TransientChaos(z0=0.08 * p)),
        8,
        200,
    ),
    "`Adaptive`, 10-D, 100 steps: runs": (
        ensemble(lambda: problems.rastrigin(10), lambda p: hopfield.Adaptive(hopfield.Sigmoid(p))),
        8,
        200,
    ),
    "`MeanField`, 20 steps: cities": (
        network(cities, lambda p: hopfield.MeanField(hot=0.7 * p), 1, 20),
        10,
        30,
    ),
    "`Momentum`, 16 runs of 100 steps: nodes": (
        network(graph, lambda p: hopfield.Momentum(coupling=p), 16, 100),
        30,
        2000,
    ),
    "`minimize`, 20 steps, polished: cities": (polished_tour, 10, 30),
    "`minimize`, the same: nodes": (polished_cut, 30, 2000),
    "`PSO`, 10-D, 100 steps: particles": (flock(lambda n, p: swarm.PSO(n, w=0.7 * p)), 8, 100),
    "`SACPSO`, the same: particles": (flock(lambda n, p: swarm.SACPSO(n, w=0.9 * p)), 8, 100),
    "`CMA`, the same: particles": (flock(lambda n, p: swarm.CMA(n, sigma=0.2 * p)), 8, 100),
    "`trajectory`: steps": (trajectory, 100, 100_000),
    "`lyapunov_spectrum`: steps": (spectrum, 100, 100_000),
    "`attractor_period`: steps": (attractor, 100, 10_000),
    "`bifurcation_diagram`: values": (diagram, 10, 500),
    "`refine_orbit`: coordinates": (orbit, 2, 10),
    "`simulate` with `ogy`, 100 steps: loops": (closed_loop(control.ogy), 10, 1000),
    "`simulate` with `targeting`: loops": (closed_loop(control.targeting), 2, 20),
    "`LeastSquares`, 32 units: rows": (
        fitted(lambda p: rbf.LeastSquares(overlap=2 * p)),
        100,
        5000,
    ),
    "`LMS`, 10 epochs: rows": (fitted(lambda p: rbf.LMS(0.01 * p, epochs=10)), 100, 5000),
    "`Gradient`, 50 steps: rows": (
        fitted(lambda p: rbf.Gradient(learning_rate=0.02 * p, steps=50)),
        100,
        5000,
    ),
    "`Projection`, 20 steps: rows": (fitted(lambda p: rbf.Projection(0.08 * p, 20)), 100, 5000),
    "`predict`, 128 units: rows": (prediction, 100, 10_000),
    "`forecast`: steps": (forecast, 10, 1000),
    "`store`, and 100 recalls: patterns": (memory(fuzzy.store), 10, 500),
    "`projection`, the same: patterns": (memory(fuzzy.projection), 10, 500),
}


def basins(side):
    axis = np.linspace(-2, 2, side)
    return lambda p: maps.basins(HENON.replace(a=1.4 * p), axis, axis)


def orbits(period):
    return lambda p: maps.periodic_orbits(HENON.replace(a=1.4 * p), period, START, key=key())


def doublings(count):
    return lambda p: maps.period_doublings(HENON.replace(a=0.2 * p), "a", START, 1.06, count=count)


def learnt(steps):
    return lambda p: control.learn(
        HENON, "a", TARGET, max_perturbation=0.05 * p, key=key(), steps=steps
    )


def imitated(examples):
    teacher = control.ogy(HENON, "a", TARGET, max_perturbation=0.05)
    return lambda p: control.imitate(teacher, key=key(), samples=examples)


def identified(steps):
    run = control.simulate(HENON, None, START, steps, dither=0.01, key=key())
    return lambda p: control.from_data(run.states, run.perturbations, "a", max_perturbation=p / 20)


def default_fit(rows):
    return lambda p: rbf.fit(*samples(rows), key=key())


def swarm_fit(rows):
    return lambda p: rbf.fit(*samples(rows), rbf.Swarm(steps=100), key=key())


def tuned(steps):
    problem = problems.ten_cities()
    return lambda p: hopfield.tune(hopfield.Euler(dt=0.4 * p), problem, key=key(), steps=steps)


# Searches and trainings, which users call once and do not put inside a transformation.
CALLED_ONCE = {
    "`basins`: points to a side": (basins, (16, 200, 632)),
    "`periodic_orbits`: period": (orbits, (2, 8, 16)),
    "`period_doublings`: count": (doublings, (1, 3, 5)),
    "`learn`: steps": (learnt, (20, 2000, 20_000)),
    "`imitate`: samples": (imitated, (100, 1000, 10_000)),
    "`from_data`: steps": (identified, (2000, 20_000, 200_000)),
    "`fit` by default: rows": (default_fit, (50, 1000, 10_000)),
    "`rbf.Swarm`, 100 steps: rows": (swarm_fit, (20, 100, 1000)),
    "`tune`: steps": (tuned, (2, 20, 200)),
}
