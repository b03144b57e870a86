"""Differential equations: their orbits and exponents, and the maps that they give."""

from jaxneuro.flows.catalogue import Duffing, Hopfield, Lorenz, Rossler
from jaxneuro.flows.flow import Flow, VectorField
from jaxneuro.flows.lyapunov import lyapunov_spectrum
from jaxneuro.flows.sections import Maxima, Sampled, Section, maxima, sampled, section
from jaxneuro.flows.trajectory import trajectory

__all__ = [
    "Duffing",
    "Flow",
    "Hopfield",
    "Lorenz",
    "Maxima",
    "Rossler",
    "Sampled",
    "Section",
    "VectorField",
    "lyapunov_spectrum",
    "maxima",
    "sampled",
    "section",
    "trajectory",
]
