"""Plots. Each takes an optional `ax`, and returns the axes that it drew on."""

from jaxneuro.plot.control import control
from jaxneuro.plot.evidence import evidence, forecast
from jaxneuro.plot.images import recall, sample_photograph
from jaxneuro.plot.maps import attractor, basins, bifurcation, exponents, manifolds, orbits, section
from jaxneuro.plot.networks import activation, landscape, tour
from jaxneuro.plot.rbf import centres, fit, losses
from jaxneuro.plot.series import convergence, energy, states
from jaxneuro.plot.style import panels
from jaxneuro.plot.sweeps import periods, sweep

__all__ = [
    "activation",
    "attractor",
    "basins",
    "bifurcation",
    "centres",
    "control",
    "convergence",
    "energy",
    "evidence",
    "exponents",
    "fit",
    "forecast",
    "landscape",
    "losses",
    "manifolds",
    "orbits",
    "panels",
    "periods",
    "recall",
    "sample_photograph",
    "section",
    "states",
    "sweep",
    "tour",
]
