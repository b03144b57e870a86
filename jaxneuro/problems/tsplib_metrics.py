"""TSPLIB's distance functions, in float64 and with its own rounding."""

from collections.abc import Callable

import numpy as np
lazy from scipy.spatial.distance import cdist

from jaxneuro.problems.metrics import ROUNDINGS

# The format fixes these constants; the published optima depend on them.
_PI = 3.141592
_EARTH_RADIUS = 6378.388


def degrees(points: np.ndarray) -> np.ndarray:
    """Read GEO coordinates, written DDD.MM, as decimal degrees."""
    whole = np.trunc(points)
    return whole + 5 * (points - whole) / 3


def _rounded(metric: str, rounding: str = "nearest") -> Callable[[np.ndarray], np.ndarray]:
    return lambda points: ROUNDINGS[rounding](np, cdist(points, points, metric))


def _pseudo_euclidean(points: np.ndarray) -> np.ndarray:
    return np.ceil(np.sqrt(cdist(points, points, "sqeuclidean") / 10))


def _geographical(points: np.ndarray) -> np.ndarray:
    latitude, longitude = (_PI * degrees(points) / 180).T
    east = np.cos(longitude[:, None] - longitude)
    north, across = np.cos(latitude[:, None] - latitude), np.cos(latitude[:, None] + latitude)
    cosine = 0.5 * ((1 + east) * north - (1 - east) * across)
    return np.floor(_EARTH_RADIUS * np.arccos(np.clip(cosine, -1, 1)) + 1)


# EDGE_WEIGHT_TYPE: (coordinates to a city, distances from the coordinates)
METRICS: dict[str, tuple[int, Callable[[np.ndarray], np.ndarray]]] = {
    "EUC_2D": (2, _rounded("euclidean")),
    "EUC_3D": (3, _rounded("euclidean")),
    "MAN_2D": (2, _rounded("cityblock")),
    "MAN_3D": (3, _rounded("cityblock")),
    "MAX_2D": (2, _rounded("chebyshev")),
    "MAX_3D": (3, _rounded("chebyshev")),
    "CEIL_2D": (2, _rounded("euclidean", "up")),
    "ATT": (2, _pseudo_euclidean),
    "GEO": (2, _geographical),
}
