"""Fuzzy memories: speed against the fastest NumPy that we could write, and recall of digits."""

from functools import partial

import jax
import numpy as np

import jaxneuro as jn
from bench.harness import Case, compare, in_fresh_process, installed, table
from jaxneuro import fuzzy


def patterns(count, neurons, seed=0):
    return np.random.default_rng(seed).uniform(0.01, 1, (count, neurons)).astype(np.float32)


def ours(task, count, neurons):
    stored, inputs = patterns(count, neurons), patterns(count, neurons, 1)
    memory = fuzzy.store(stored[:64])

    def total(p):
        return fuzzy.store(stored, fuzzy.Hamacher(p)).recall(inputs).sum()

    return {
        "store": partial(fuzzy.store, stored),
        "recall": partial(memory.recall, inputs),
        "jit": partial(jax.jit(fuzzy.Memory.recall), memory, inputs),
        "vmap": partial(jax.jit(jax.vmap(fuzzy.Memory.recall, (None, 0))), memory, inputs),
        "grad": partial(jax.jit(jax.grad(total)), 1.5),
        "sweep": partial(jn.sweep, total, {"p": np.linspace(0.5, 2, 8)}),
        "projection": partial(fuzzy.projection(stored).recall, inputs),
    }[task]


def in_numpy(task, style, count, neurons):
    stored = patterns(count, neurons)
    if task == "store":  # with no zeros stored, min R is the smallest ratio, capped at 1
        left, right, join, start = np.ascontiguousarray(1 / stored.T), stored, np.minimum, 1
    else:
        left, right, join, start = stored, patterns(neurons, neurons), np.maximum, 0

    def by_rows():
        scratch = np.empty_like(right)
        return [
            join.reduce(np.multiply(row[:, None], right, out=scratch), initial=start)
            for row in left
        ]

    def by_terms():
        total = np.full((len(left), neurons), start, np.float32)
        rows = 2**16 // neurons
        for first in range(0, len(left), rows):
            part = total[first : first + rows]
            scratch = np.empty_like(part)
            for column, row in zip(left[first : first + rows].T.copy(), right, strict=True):
                join(part, np.multiply(column[:, None], row, out=scratch), out=part)
        return total

    return by_rows if style == "a row at a time" else by_terms


def digits():
    from sklearn.datasets import load_digits

    rng, images = np.random.default_rng(1), (load_digits().data / 16).astype(np.float32)

    def nearest(stored, power):
        return lambda x: stored[(np.abs(x[:, None] - stored) ** power).sum(axis=2).argmin(axis=1)]

    memories = {
        "`store` (max-product)": lambda s: fuzzy.store(s).recall,
        "`store(dual=True)`": lambda s: fuzzy.store(s, dual=True).recall,
        "`projection(mask=False)`": lambda s: fuzzy.projection(s, mask=False).recall,
        "`projection`": lambda s: fuzzy.projection(s).recall,
        "nearest neighbour, Euclidean": partial(nearest, power=2),
        "nearest neighbour, by the mask's own distance": partial(nearest, power=0.5),
    }
    shares = np.zeros((20, len(memories), 3))
    for draw in shares:
        stored = images[rng.choice(len(images), 20, replace=False)]
        clean = np.repeat(stored, 10, axis=0)
        hit = rng.random(clean.shape).argsort(axis=1) < 13
        noisy = [
            np.where(hit, x, clean).astype(np.float32)
            for x in (0, 1, rng.integers(0, 2, clean.shape))
        ]
        for row, make in zip(draw, memories.values(), strict=True):
            row[:] = [(np.abs(make(stored)(x) - clean).max(axis=1) < 1e-6).mean() for x in noisy]
    return [
        [name, *(f"{s:.1%}" for s in row)]
        for name, row in zip(memories, shares.mean(axis=0), strict=True)
    ]


def tables():
    for count, neurons in (512, 128), (8192, 128), (512, 1024), (8192, 1024):
        work, size = count * neurons**2, (count, neurons)
        for task in ("store", "recall"):
            also = ["jit", "vmap"] if task == "recall" and count == 512 else []
            yield compare(
                f"Max-product `{task}`: {count:,} patterns of {neurons:,}, float32",
                "operations",
                [
                    Case(
                        "plain call" if how == task else f"`{how}`", partial(ours, how, *size), work
                    )
                    for how in [task, *also]
                ],
                [
                    Case(f"NumPy, {style}", partial(in_numpy, task, style, *size), work)
                    for style in ("a row at a time", "a term at a time, in cache")
                ],
            )
    work = 512 * 128**2
    yield compare(
        "Other uses, with 512 patterns of 128",
        "operations",
        [
            Case(
                "`jit(grad)` by Hamacher's p of store and recall",
                partial(ours, "grad", 512, 128),
                2 * work,
            ),
            Case("`sweep` of the same over 8 values", partial(ours, "sweep", 512, 128), 16 * work),
            Case("`projection` recall", partial(ours, "projection", 512, 128), 3 * 512**2 * 128),
        ],
    )
    if installed("sklearn"):
        title = (
            "20 digits stored, 13 of 64 pixels set to 0, to 1 or to either: exact recalls of 4,000"
        )
        yield table(title, ["Memory", "Erosive", "Dilative", "Mixed"], in_fresh_process(digits))
