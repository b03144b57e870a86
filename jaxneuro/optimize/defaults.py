"""The method that suits each of our kinds of problem."""

from jaxneuro.hopfield import MeanField, Momentum
from jaxneuro.optimize.curve import Curve
from jaxneuro.problems import TSP, Box, Cities, Quadratic
from jaxneuro.problems.problem import USUAL_METHODS
from jaxneuro.swarm import CMA

USUAL_METHODS.update({Box: CMA, Cities: Curve, TSP: MeanField, Quadratic: Momentum})
