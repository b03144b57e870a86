"""Swarms that minimise a function in a box, without gradients."""

from jaxneuro.swarm.base import Swarm, SwarmState
from jaxneuro.swarm.cma import CMA
from jaxneuro.swarm.hybrid import Hybrid
from jaxneuro.swarm.pso import PSO
from jaxneuro.swarm.sacpso import SACPSO

__all__ = ["CMA", "PSO", "SACPSO", "Hybrid", "Swarm", "SwarmState"]
