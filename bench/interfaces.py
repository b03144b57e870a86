"""Each feature through every interface; with JAXNEURO_THOROUGH=1, at three sizes."""

import os
from functools import partial

import jax
import numpy as np

import jaxneuro as jn
from bench.features import CALLED_ONCE, TRACEABLE
from bench.harness import Case, in_fresh_process, measure, seconds, table

VALUES = np.linspace(0.9, 1.1, 4)
INTERFACES = {
    "Plain call": lambda fn: partial(fn, 1.0),
    "`jit`": lambda fn: partial(jax.jit(fn), 1.0),
    "`jit(vmap)` of 4": lambda fn: partial(jax.jit(jax.vmap(fn)), VALUES),
    "`jit(grad)`": lambda fn: partial(jax.jit(jax.grad(fn)), 1.0),
    "`sweep` of 4": lambda fn: partial(jn.sweep, fn, {"p": VALUES}),
}


def prepare(name, size, interface):
    return INTERFACES[interface]((TRACEABLE | CALLED_ONCE)[name][0](size))


def cell(name, size, interface="Plain call"):
    timing = in_fresh_process(measure, Case(name, partial(prepare, name, size, interface)), 0.05)
    return f"{seconds(timing.warm)} / {timing.cold:.1f} s / {timing.peak_megabytes:.0f}"


def tables():
    chosen = slice(None) if os.environ.get("JAXNEURO_THOROUGH") else slice(1, 2)
    rows = [
        [name, f"{size:,}", *(cell(name, size, interface) for interface in INTERFACES)]
        for name, (_, small, usual) in TRACEABLE.items()
        for size in (small, usual, 10 * usual)[chosen]
    ]
    yield table("Warm time / first call / peak MB", ["Feature", "Size", *INTERFACES], rows)
    rows = [
        [name, f"{size:,}", cell(name, size)]
        for name, (_, sizes) in CALLED_ONCE.items()
        for size in sizes[chosen]
    ]
    yield table("Searches and trainings", ["Feature", "Size", "Plain call"], rows)
