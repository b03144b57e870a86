"""Solvers as layers of a model, with gradients that teach it."""

from jaxneuro.layers.hard import perturbed, regret_loss
from jaxneuro.layers.soft import relaxed

__all__ = ["perturbed", "regret_loss", "relaxed"]
