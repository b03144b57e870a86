"""Saving and loading: one NumPy `.npz` file of arrays, with a JSON description of their tree."""

from jaxneuro.storage.files import load, save
from jaxneuro.storage.schema import FORMAT_VERSION

__all__ = ["FORMAT_VERSION", "load", "save"]
