"""Series of one variable with a known exponent, made by SciPy and plain loops."""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from scipy.integrate import odeint
from scipy.signal import lfilter

LONGEST = 100_000


class Source(NamedTuple):
    make: Callable  # of the length, and dt
    dt: float
    exponent: float  # published; most are in Sprott (2003)

    def sample(self, rows, noise=0.0, draw=0):
        """Each draw is another stretch of one long orbit, with noise of its own."""
        first = draw * 1777 % (LONGEST - rows + 1)
        x = _orbit(self)[first : first + rows]
        return x + noise * x.std() * np.random.default_rng(draw).normal(size=rows)


@cache
def _orbit(source):
    return source.make(LONGEST + 3000, source.dt)[3000:]


def iterated(step, state, rows, dt):
    return np.array([(state := step(*state))[0] for _ in range(rows)])


def integrated(field, start, rows, dt):
    return odeint(lambda s, t: field(*s), start, dt * np.arange(rows), rtol=1e-9, atol=1e-9)[:, 0]


def mackey_glass(rows, dt, step=0.1):
    lag, every = round(17 / step), round(dt / step)
    x = [0.9] * (lag + 1)
    for _ in range(rows * every):
        before, after = (0.2 * v / (1 + v**10) for v in (x[-lag - 1], x[-lag]))
        x.append((x[-1] * (1 - 0.05 * step) + step * (before + after) / 2) / (1 + 0.05 * step))
    return np.array(x[::every][-rows:])


def ikeda(x, y):
    z = 1 + 0.9 * complex(x, y) * np.exp(1j * (0.4 - 6 / (1 + x * x + y * y)))
    return z.real, z.imag


def of_map(step, start, exponent):
    return Source(partial(iterated, step, start), 1, exponent)


def of_flow(field, start, dt, exponent):
    return Source(partial(integrated, field, start), dt, exponent)


def lorenz(x, y, z):
    return 10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z


def rossler(x, y, z):
    return -y - z, x + 0.2 * y, 0.2 + z * (x - 5.7)


DEVELOPMENT = {
    "Hénon": of_map(lambda x, y: (1 - 1.4 * x * x + y, 0.3 * x), (0.1, 0.1), 0.4192),
    "Ikeda": of_map(ikeda, (0.1, 0.1), 0.5076),
    "logistic": of_map(lambda x: (4 * x * (1 - x),), (0.3141,), np.log(2)),
    "Lorenz": of_flow(lorenz, (1, 1, 20), 0.05, 0.9056),
    "Lorenz, dt = 0.01": of_flow(lorenz, (1, 1, 20), 0.01, 0.9056),
    "Lorenz, dt = 0.1": of_flow(lorenz, (1, 1, 20), 0.1, 0.9056),
    "Rössler": of_flow(rossler, (1, 1, 0), 0.3, 0.0714),
    "Rössler, dt = 0.1": of_flow(rossler, (1, 1, 0), 0.1, 0.0714),
    "Mackey-Glass": Source(mackey_glass, 3, 0.0052),
    "Mackey-Glass, dt = 1": Source(mackey_glass, 1, 0.0052),
    "Lozi": of_map(lambda x, y: (1 - 1.7 * abs(x) + y, 0.5 * x), (0.1, 0.1), 0.4702),
    "Rucklidge": of_flow(
        lambda x, y, z: (6.7 * y - 2 * x - y * z, x, y * y - z), (1, 0, 4.5), 0.2, 0.1930
    ),
}
UNSEEN = {
    "Tinkerbell": of_map(
        lambda x, y: (x * x - y * y + 0.9 * x - 0.6 * y, 2 * x * y + 2 * x + 0.5 * y),
        (0.0, 0.5),
        0.19,
    ),
    "Chen": of_flow(
        lambda x, y, z: (35 * (y - x), 28 * y - 7 * x - x * z, x * y - 3 * z),
        (-10, 0, 37),
        0.02,
        2.0272,
    ),
    "Holmes": of_map(lambda x, y: (y, -0.2 * x + 2.77 * y - y**3), (1.6, 0.0), 0.5946),
    "Halvorsen": of_flow(
        lambda *s: [-1.27 * s[i] - 4 * (s[i - 2] + s[i - 1]) - s[i - 2] ** 2 for i in range(3)],
        (-5, 0, 0),
        0.05,
        0.7899,
    ),
}


def coloured_noise(rows, draw):
    """By turns: one pole, a resonance, a power law, and a resonance seen through a curve."""
    rng = np.random.default_rng(draw)
    white, radius, angle = rng.normal(size=rows), rng.uniform(0.8, 0.995), rng.uniform(0.1, 1)
    resonant = lfilter([1], [1, -2 * radius * np.cos(angle), radius**2], white)
    power_law = np.fft.irfft(np.fft.rfft(white) / np.arange(1, rows // 2 + 2) ** (0.5 + angle))
    kinds = lfilter([1], [1, -radius], white), resonant, power_law
    return (*kinds, np.exp(resonant / resonant.std() / 2))[draw % 4]


def noisy_sine(rows, draw):
    rng = np.random.default_rng(draw)
    return np.sin(rng.uniform(0.05, 1.5) * np.arange(rows)) + rng.normal(
        0, 0.3 * rng.random() ** 2, rows
    )
