"""Radial basis function networks, and ways to fit them."""

from jaxneuro.rbf.embedding import delay_embed
from jaxneuro.rbf.fitting import fit, train
from jaxneuro.rbf.forecasting import DelayMap, forecast
from jaxneuro.rbf.gradient import Gradient
from jaxneuro.rbf.lms import LMS
from jaxneuro.rbf.method import FitMethod, Training
from jaxneuro.rbf.network import RBF
from jaxneuro.rbf.placement import kmeans, nearest_widths
from jaxneuro.rbf.projection import Projection
from jaxneuro.rbf.ridge import LeastSquares
from jaxneuro.rbf.swarm import Swarm

__all__ = [
    "LMS",
    "RBF",
    "DelayMap",
    "FitMethod",
    "Gradient",
    "LeastSquares",
    "Projection",
    "Swarm",
    "Training",
    "delay_embed",
    "fit",
    "forecast",
    "kmeans",
    "nearest_widths",
    "train",
]
