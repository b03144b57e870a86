"""A scikit-learn estimator. It needs the `sklearn` extra."""

import dataclasses
from typing import Self

import jax
import numpy as np
from jaxtyping import PyTree
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data

from jaxneuro import rbf
from jaxneuro.core.arrays import ArrayLike, unmasked
from jaxneuro.rbf.kernels import Kernel


class RBFRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """`jaxneuro.rbf.fit` as a regressor, in float64. The fitted network is `net_`.

    Args:
        method: How to fit, as for `fit`.
        units: The number of hidden units; by default it is chosen.
        kernel: As for `RBF`.
        normalised: As for `RBF`.
        random_state: A seed, a `RandomState`, or `None`.
    """

    def __init__(
        self,
        method: rbf.FitMethod | None = None,
        units: int | None = None,
        kernel: Kernel = "gaussian",
        normalised: bool = False,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.method = method
        self.units = units
        self.kernel = kernel
        self.normalised = normalised
        self.random_state = random_state

    def set_params(self, **parameters: PyTree) -> Self:
        """Set parameters; one such as `method__overlap` replaces that field of the method."""
        fields = {name: x for name, x in parameters.items() if name.startswith("method__")}
        super().set_params(**{name: x for name, x in parameters.items() if name not in fields})
        if fields:
            changes = {name.removeprefix("method__"): x for name, x in fields.items()}
            self.method = dataclasses.replace(self.method or rbf.Projection(), **changes)
        return self

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit the network, and return the estimator."""
        X, y = unmasked(X), unmasked(y)
        X, y = validate_data(self, X, y, multi_output=True, y_numeric=True, dtype=np.float64)
        key = jax.random.key(check_random_state(self.random_state).randint(2**31 - 1))
        form: dict = {"units": self.units, "kernel": self.kernel, "normalised": self.normalised}
        with jax.enable_x64(True):
            # As NumPy arrays, the parameters keep their digits through pickling.
            self.net_ = jax.device_get(rbf.fit(X, y, self.method, key=key, **form))
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the network's output for each row."""
        check_is_fitted(self)
        X = validate_data(self, unmasked(X), reset=False, dtype=np.float64)
        with jax.enable_x64(True):
            return np.array(self.net_.predict(X))
