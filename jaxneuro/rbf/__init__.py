"""Radial basis function networks, and ways to fit them."""

from jaxneuro.rbf.choosing import Auto
from jaxneuro.rbf.embedding import delay_embed
from jaxneuro.rbf.fitting import fit, posterior, train
from jaxneuro.rbf.forecasting import DelayMap, forecast
from jaxneuro.rbf.gradient import Gradient
from jaxneuro.rbf.interpolation import interpolate
from jaxneuro.rbf.kernel_ridge import KernelRidge
from jaxneuro.rbf.lms import LMS
from jaxneuro.rbf.method import FitMethod, Training
from jaxneuro.rbf.network import RBF
from jaxneuro.rbf.placement import kmeans, nearest_widths
from jaxneuro.rbf.projection import Projection
from jaxneuro.rbf.resistance import Resistant
from jaxneuro.rbf.ridge import LeastSquares
from jaxneuro.rbf.structure import Structure
from jaxneuro.rbf.swarm import Swarm
from jaxneuro.rbf.uncertainty import Posterior

__all__ = [
    "LMS",
    "RBF",
    "Auto",
    "DelayMap",
    "FitMethod",
    "Gradient",
    "KernelRidge",
    "LeastSquares",
    "Posterior",
    "Projection",
    "Resistant",
    "Structure",
    "Swarm",
    "Training",
    "delay_embed",
    "fit",
    "forecast",
    "interpolate",
    "kmeans",
    "nearest_widths",
    "posterior",
    "train",
]
