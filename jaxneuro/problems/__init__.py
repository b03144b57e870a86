"""What to minimise: functions in a box, tours, assignments, and quadratic energies."""

from jaxneuro.problems.assignments import Assignment, assignment
from jaxneuro.problems.box import Box
from jaxneuro.problems.constraints import Constrained
from jaxneuro.problems.external import external
from jaxneuro.problems.forms import ising, max_cut, qubo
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
from jaxneuro.problems.quadratic import Quadratic
from jaxneuro.problems.reading import read
from jaxneuro.problems.routes import Route, route
from jaxneuro.problems.tours import Cities
from jaxneuro.problems.tsp import TSP, ten_cities
from jaxneuro.problems.tsplib import read_tour, read_tsplib

__all__ = [
    "TSP",
    "Assignment",
    "Box",
    "Cities",
    "Constrained",
    "Encoding",
    "Method",
    "Problem",
    "Quadratic",
    "Route",
    "Search",
    "ackley",
    "assignment",
    "external",
    "griewank",
    "ising",
    "max_cut",
    "qubo",
    "rastrigin",
    "read",
    "read_tour",
    "read_tsplib",
    "rosenbrock",
    "route",
    "schwefel",
    "schwefel_1_2",
    "schwefel_2_22",
    "six_hump_camel",
    "sphere",
    "ten_cities",
]
