"""Neural and chaotic dynamics as pure JAX functions."""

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
lazy import jaxneuro.plot as plot  # matplotlib is slow to import, and many programs never draw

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
