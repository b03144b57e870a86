"""What to minimise: functions in a box, tours, and quadratic energies."""

from jaxneuro.problems.box import Box
from jaxneuro.problems.external import external
from jaxneuro.problems.functions import (
    ackley,
    griewank,
    rastrigin,
    rosenbrock,
    schwefel,
    schwefel_1_2,
    schwefel_2_22,
    six_hump_camel,
    sphere,
)
from jaxneuro.problems.method import Method, Search
from jaxneuro.problems.problem import Encoding, Problem
from jaxneuro.problems.quadratic import Quadratic, ising, max_cut, qubo
from jaxneuro.problems.tours import Cities
from jaxneuro.problems.tsp import TSP, ten_cities
from jaxneuro.problems.tsplib import read_tour, read_tsplib

__all__ = [
    "TSP",
    "Box",
    "Cities",
    "Encoding",
    "Method",
    "Problem",
    "Quadratic",
    "Search",
    "ackley",
    "external",
    "griewank",
    "ising",
    "max_cut",
    "qubo",
    "rastrigin",
    "read_tour",
    "read_tsplib",
    "rosenbrock",
    "schwefel",
    "schwefel_1_2",
    "schwefel_2_22",
    "six_hump_camel",
    "sphere",
    "ten_cities",
]
