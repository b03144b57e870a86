"""Holding a chaotic map on one of its own unstable orbits, with small perturbations."""

from jaxneuro.control.closed_loop import ClosedLoop
from jaxneuro.control.controller import Controller, custom
from jaxneuro.control.identification import LocalModel, from_data, identify
from jaxneuro.control.imitation import Imitation, imitate
from jaxneuro.control.learning import learn
from jaxneuro.control.linear import OGY
from jaxneuro.control.measuring import Simulation
from jaxneuro.control.ogy import ogy
from jaxneuro.control.pyragas import Pyragas, pyragas
from jaxneuro.control.simulation import simulate
from jaxneuro.control.steering_network import Learnt
from jaxneuro.control.targeting import Targeting, targeting

__all__ = [
    "OGY",
    "ClosedLoop",
    "Controller",
    "Imitation",
    "Learnt",
    "LocalModel",
    "Pyragas",
    "Simulation",
    "Targeting",
    "custom",
    "from_data",
    "identify",
    "imitate",
    "learn",
    "ogy",
    "pyragas",
    "simulate",
    "targeting",
]
