"""From a measured series to its embedding, its exponent, its dimension and its forecast."""

from jaxneuro.series.dimension import CorrelationDimension, correlation_dimension
from jaxneuro.series.exponent import Exponent, largest_exponent
from jaxneuro.series.fitting import fit
from jaxneuro.series.forecaster import Forecast, Forecaster
from jaxneuro.series.reconstruction import Embedding, embedding
from jaxneuro.series.surrogates import SurrogateTest, surrogate_test

__all__ = [
    "CorrelationDimension",
    "Embedding",
    "Exponent",
    "Forecast",
    "Forecaster",
    "SurrogateTest",
    "correlation_dimension",
    "embedding",
    "fit",
    "largest_exponent",
    "surrogate_test",
]
