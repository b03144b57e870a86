"""Hopfield networks that minimise a problem."""

from jaxneuro.hopfield.activations import Fourier, Sigmoid
from jaxneuro.hopfield.euler import Euler
from jaxneuro.hopfield.network import Network

__all__ = ["Euler", "Fourier", "Network", "Sigmoid"]
