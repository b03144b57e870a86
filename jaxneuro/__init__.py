"""Neural and chaotic dynamics as pure JAX functions."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from jaxneuro import control, flows, fuzzy, hopfield, layers, maps, problems, rbf, series, swarm
from jaxneuro.core.arrays import parameter
from jaxneuro.core.driver import Run
from jaxneuro.core.events import Crossings, Event
from jaxneuro.core.result import Result, Status
from jaxneuro.core.system import System
from jaxneuro.execution.run import run
from jaxneuro.execution.sweep import Sweep, sweep
from jaxneuro.optimize import Solution, Trials, minimize, trials
from jaxneuro.storage import load, save

if TYPE_CHECKING:
    from jaxneuro import plot

__all__ = [
    "Crossings",
    "Event",
    "Result",
    "Run",
    "Solution",
    "Status",
    "Sweep",
    "System",
    "Trials",
    "control",
    "flows",
    "fuzzy",
    "hopfield",
    "layers",
    "load",
    "maps",
    "minimize",
    "parameter",
    "plot",
    "problems",
    "rbf",
    "run",
    "save",
    "series",
    "swarm",
    "sweep",
    "trials",
]


def __getattr__(name: str) -> ModuleType:
    if name == "plot":  # matplotlib is slow to import, and many programs never draw
        return importlib.import_module("jaxneuro.plot")
    raise AttributeError(f"module 'jaxneuro' has no attribute {name!r}")
