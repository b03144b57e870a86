"""Timing one case in a process of its own, so that compile time and peak memory are its own."""

import importlib.util
import multiprocessing
import os
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import jax


@dataclass
class Case:
    """`prepare()` returns the call to time. A peer names the module that it `needs`.

    A case that does more than the peers, such as a gradient, is not `comparable` with them.
    """

    name: str
    prepare: Callable
    work: float = 0
    needs: str | None = None
    x64: bool = False
    comparable: bool = True


@dataclass
class Timing:
    cold: float
    warm: float
    cores: float
    peak_megabytes: float


def installed(module):
    return module is None or importlib.util.find_spec(module) is not None


def data_folder():
    """The public benchmark data, if JAXNEURO_DATA names it."""
    folder = os.environ.get("JAXNEURO_DATA")
    return Path(folder) if folder else None


def timed(call):
    start = time.perf_counter()
    result = jax.block_until_ready(call())
    return result, time.perf_counter() - start


def in_fresh_process(function, *arguments):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["jaxneuro"])
    with ProcessPoolExecutor(1, mp_context=context) as pool:
        return pool.submit(function, *arguments).result()


def peak_megabytes():
    peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, -1))
    return peak / (1e6 if sys.platform == "darwin" else 1e3)


def measure(case, warm_seconds=0.5):
    jax.config.update("jax_enable_x64", case.x64)
    call = case.prepare()
    _, cold = timed(call)
    busy, warm = time.process_time(), [timed(call)[1]]
    while sum(warm) < warm_seconds or (len(warm) < 3 and sum(warm) < 6 * warm_seconds):
        warm.append(timed(call)[1])
    return Timing(cold, min(warm), (time.process_time() - busy) / sum(warm), peak_megabytes())


def with_range(values, form):
    """The mean, and the least and the greatest."""
    return f"{sum(values) / len(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def seconds(value):
    return f"{value * 1e3:.3g} ms" if value < 0.9995 else f"{value:.3g} s"


def table(title, header, rows):
    lines = [header, ["---"] * len(header), *rows]
    text = "\n".join([f"### {title}", "", *("| " + " | ".join(map(str, r)) + " |" for r in lines)])
    print(text, end="\n\n", flush=True)
    return text


def compare(title, unit, cases, peers=()):
    """Time our cases and the peers, and quote each rate against the fastest peer's."""
    everyone = [*cases, *peers]
    timings = [in_fresh_process(measure, c) if installed(c.needs) else None for c in everyone]
    rates = [t and case.work / t.warm for case, t in zip(everyone, timings, strict=True)]
    fastest_peer = max(filter(None, rates[len(cases) :]), default=None)
    rows = []
    for case, timing, rate in zip(everyone, timings, rates, strict=True):
        if timing is None:
            row = [case.name, f"skipped: {case.needs} is not installed", "", "", "", ""]
        else:
            speed = f"{rate / 1e6:{',.0f' if rate > 1e8 else '.3g'}}" if rate else ""
            row = [
                case.name,
                seconds(timing.warm),
                seconds(timing.cold),
                f"{timing.cores:.1f}",
                f"{timing.peak_megabytes:.0f}",
                speed,
            ]
        if fastest_peer:
            row.append(f"{rate / fastest_peer:.1f}×" if rate and case.comparable else "")
        rows.append(row)
    header = ["Case", "Warm", "First call", "Cores", "Peak MB", f"Million {unit}/s"]
    return table(title, header + ["To fastest peer"] * bool(fastest_peer), rows)
