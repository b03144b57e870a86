"""Fuzzy associative memories."""

from jaxneuro.fuzzy.memory import Memory, Settled, store
from jaxneuro.fuzzy.patterns import from_patterns, to_patterns
from jaxneuro.fuzzy.projection import Projection, projection
from jaxneuro.fuzzy.robustness import output_change, perturbation_bound
from jaxneuro.fuzzy.tnorms import Custom, Godel, Hamacher, Lukasiewicz, Product, TNorm

__all__ = [
    "Custom",
    "Godel",
    "Hamacher",
    "Lukasiewicz",
    "Memory",
    "Product",
    "Projection",
    "Settled",
    "TNorm",
    "from_patterns",
    "output_change",
    "perturbation_bound",
    "projection",
    "store",
    "to_patterns",
]
