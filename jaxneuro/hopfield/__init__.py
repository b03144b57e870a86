"""Hopfield networks that minimise a problem, or recall a pattern."""

from jaxneuro.hopfield.activations import Fourier, Sigmoid
from jaxneuro.hopfield.adaptive import Adaptive
from jaxneuro.hopfield.euler import Euler
from jaxneuro.hopfield.mean_field import MeanField
from jaxneuro.hopfield.memories import AssociativeMemory, Binary, Dense, dense, hebbian, projection
from jaxneuro.hopfield.momentum import Momentum
from jaxneuro.hopfield.network import Network
from jaxneuro.hopfield.transient_chaos import TransientChaos
from jaxneuro.hopfield.tuner import Tuned, relaxed_loss
from jaxneuro.hopfield.tuning import tune

__all__ = [
    "Adaptive",
    "AssociativeMemory",
    "Binary",
    "Dense",
    "Euler",
    "Fourier",
    "MeanField",
    "Momentum",
    "Network",
    "Sigmoid",
    "TransientChaos",
    "Tuned",
    "dense",
    "hebbian",
    "projection",
    "relaxed_loss",
    "tune",
]
