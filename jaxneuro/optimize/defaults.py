"""The method that suits each of our kinds of problem."""

from jaxneuro.hopfield import MeanField, Momentum
from jaxneuro.problems import TSP, Box, Quadratic
from jaxneuro.problems.problem import USUAL_METHODS
from jaxneuro.swarm import CMA

USUAL_METHODS.update({Box: CMA, TSP: MeanField, Quadratic: Momentum})
