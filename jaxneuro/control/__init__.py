"""Holding a chaotic map on one of its own unstable orbits, with small perturbations."""

from jaxneuro.control.closed_loop import ClosedLoop
from jaxneuro.control.controller import Controller, custom
from jaxneuro.control.design import from_data
from jaxneuro.control.identification import LocalModel, identify
from jaxneuro.control.imitation import Imitation, imitate
from jaxneuro.control.learning import learn
from jaxneuro.control.linear import OGY
from jaxneuro.control.live import Live
from jaxneuro.control.measuring import Simulation
from jaxneuro.control.observing import Observing, delayed
from jaxneuro.control.ogy import ogy
from jaxneuro.control.pyragas import Pyragas, pyragas
from jaxneuro.control.reconstruction import reconstruct
from jaxneuro.control.recorded import RecordedMap
from jaxneuro.control.simulation import simulate
from jaxneuro.control.steering_network import Learnt
from jaxneuro.control.targeting import Targeting, targeting
from jaxneuro.control.tracking import Tracking, tracking

__all__ = [
    "OGY",
    "ClosedLoop",
    "Controller",
    "Imitation",
    "Learnt",
    "Live",
    "LocalModel",
    "Observing",
    "Pyragas",
    "RecordedMap",
    "Simulation",
    "Targeting",
    "Tracking",
    "custom",
    "delayed",
    "from_data",
    "identify",
    "imitate",
    "learn",
    "ogy",
    "pyragas",
    "reconstruct",
    "simulate",
    "targeting",
    "tracking",
]
