"""Maps and their analysis, computed in float64 whatever the caller's x64 flag."""

from jaxneuro.maps.attractors import attractor_period
from jaxneuro.maps.basins import Basins, basins
from jaxneuro.maps.bifurcation import Diagram, bifurcation_diagram
from jaxneuro.maps.catalogue import Henon, Ikeda, Logistic, Lozi, OGYHenon, Standard, Tinkerbell
from jaxneuro.maps.continuation import Bifurcation, Cascade, locate_bifurcation, period_doublings
from jaxneuro.maps.cycles import Orbit
from jaxneuro.maps.lyapunov import largest_exponent, lyapunov_spectrum
from jaxneuro.maps.map import DiscreteMap, Map
from jaxneuro.maps.orbits import refine_orbit, stability
from jaxneuro.maps.search import Orbits, periodic_orbits
from jaxneuro.maps.spectra import Spectrum, kaplan_yorke
from jaxneuro.maps.trajectory import trajectory
from jaxneuro.maps.verdicts import Attractor, Motion

__all__ = [
    "Attractor",
    "Basins",
    "Bifurcation",
    "Cascade",
    "Diagram",
    "DiscreteMap",
    "Henon",
    "Ikeda",
    "Logistic",
    "Lozi",
    "Map",
    "Motion",
    "OGYHenon",
    "Orbit",
    "Orbits",
    "Spectrum",
    "Standard",
    "Tinkerbell",
    "attractor_period",
    "basins",
    "bifurcation_diagram",
    "kaplan_yorke",
    "largest_exponent",
    "locate_bifurcation",
    "lyapunov_spectrum",
    "period_doublings",
    "periodic_orbits",
    "refine_orbit",
    "stability",
    "trajectory",
]
