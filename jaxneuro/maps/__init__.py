"""Maps and their analysis, computed in float64 whatever the caller's x64 flag."""

from jaxneuro.maps.attractors import attractor_period
from jaxneuro.maps.basins import Basins, basins
from jaxneuro.maps.bifurcation import Diagram, bifurcation_diagram
from jaxneuro.maps.catalogue import (
    Cat,
    Circle,
    Henon,
    Ikeda,
    Logistic,
    Lozi,
    OGYHenon,
    Standard,
    Tinkerbell,
)
from jaxneuro.maps.continuation import Bifurcation, Cascade, locate_bifurcation, period_doublings
from jaxneuro.maps.cycles import Orbit
from jaxneuro.maps.directions import Alignment, CovariantVectors, FiniteTimeExponents
from jaxneuro.maps.entropy import BasinEntropy, basin_entropy
from jaxneuro.maps.escapes import Escape
from jaxneuro.maps.indicators import (
    alignment,
    covariant_vectors,
    escape_time,
    finite_time_exponents,
    rotation_number,
)
from jaxneuro.maps.lyapunov import largest_exponent, lyapunov_spectrum
from jaxneuro.maps.manifolds import Manifolds, manifolds
from jaxneuro.maps.map import DiscreteMap, Map
from jaxneuro.maps.orbits import refine_orbit, stability
from jaxneuro.maps.rotation import Rotation
from jaxneuro.maps.search import Orbits, periodic_orbits
from jaxneuro.maps.spectra import Spectrum, kaplan_yorke
from jaxneuro.maps.trajectory import trajectory
from jaxneuro.maps.verdicts import Attractor, Motion

__all__ = [
    "Alignment",
    "Attractor",
    "BasinEntropy",
    "Basins",
    "Bifurcation",
    "Cascade",
    "Cat",
    "Circle",
    "CovariantVectors",
    "Diagram",
    "DiscreteMap",
    "Escape",
    "FiniteTimeExponents",
    "Henon",
    "Ikeda",
    "Logistic",
    "Lozi",
    "Manifolds",
    "Map",
    "Motion",
    "OGYHenon",
    "Orbit",
    "Orbits",
    "Rotation",
    "Spectrum",
    "Standard",
    "Tinkerbell",
    "alignment",
    "attractor_period",
    "basin_entropy",
    "basins",
    "bifurcation_diagram",
    "covariant_vectors",
    "escape_time",
    "finite_time_exponents",
    "kaplan_yorke",
    "largest_exponent",
    "locate_bifurcation",
    "lyapunov_spectrum",
    "manifolds",
    "period_doublings",
    "periodic_orbits",
    "refine_orbit",
    "rotation_number",
    "stability",
    "trajectory",
]
