"""The method that suits each of our kinds of problem."""

from jaxneuro.hopfield import MeanField, Momentum
from jaxneuro.optimize.curve import Curve
from jaxneuro.problems import TSP, Assignment, Box, Cities, Constrained, Quadratic
from jaxneuro.problems.problem import USUAL_METHODS
from jaxneuro.swarm import Hybrid

USUAL_METHODS.update({Box: Hybrid, Cities: Curve, Quadratic: Momentum})
USUAL_METHODS.update(dict.fromkeys([TSP, Constrained, Assignment], MeanField))
