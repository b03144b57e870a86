"""What to minimise: functions in a box, tours, assignments, and quadratic energies."""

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
from jaxneuro.problems.quadratic import Quadratic
from jaxneuro.problems.forms import ising, max_cut, qubo
from jaxneuro.problems.assignments import Assignment, assignment
from jaxneuro.problems.constraints import Constrained
from jaxneuro.problems.routes import Route, route
from jaxneuro.problems.tours import Cities
from jaxneuro.problems.tsp import TSP, ten_cities
from jaxneuro.problems.tsplib import read_tour, read_tsplib

__all__ = [
    "TSP",
    "Box", "Assignment", "assignment", "Constrained", "Route", "route",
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
