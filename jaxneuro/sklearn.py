"""scikit-learn estimators. They need the `sklearn` extra."""

import dataclasses
from typing import Any, Self

import jax
import numpy as np
from jaxtyping import PyTree
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data
lazy from scipy.optimize import minimize_scalar
lazy from scipy.special import log_softmax, softmax

from jaxneuro import rbf
from jaxneuro.core.arrays import ArrayLike, unmasked
from jaxneuro.rbf.fitting import checked_weights
from jaxneuro.rbf.kernels import Kernel


class _Estimator(BaseEstimator):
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

    def _trained(self, method: rbf.FitMethod | None, X: Any, y: Any, w: Any) -> rbf.Training:
        key = jax.random.key(check_random_state(self.random_state).randint(2**31 - 1))
        form: dict = {"units": self.units, "kernel": self.kernel, "normalised": self.normalised}
        with jax.enable_x64(True):
            # As NumPy arrays, the parameters keep their digits through pickling.
            found = jax.device_get(rbf.train(X, y, method, key=key, sample_weight=w, **form))
        self.net_ = found.net
        return found

    def _rows(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, unmasked(X), reset=False, dtype=np.float64)

    def _outputs(self, X: np.ndarray) -> np.ndarray:
        with jax.enable_x64(True):
            return np.array(self.net_.predict(X))


class RBFRegressor(MultiOutputMixin, RegressorMixin, _Estimator):
    """`jaxneuro.rbf.fit` as a regressor, in float64. The fitted network is `net_`.

    Args:
        method: How to fit, as for `fit`.
        units: The number of hidden units; by default it is chosen.
        kernel: As for `RBF`.
        normalised: As for `RBF`.
        random_state: A seed, a `RandomState`, or `None`.

    Example:
        >>> x = np.linspace(0, 3, 40)[:, None]
        >>> mean, std = RBFRegressor().fit(x, x[:, 0] ** 2).predict([[2.0]], return_std=True)
        >>> mean.round(3).tolist(), std.round(2).tolist()
        ([4.0], [0.0])
    """

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the network, and return the estimator. A weight of 2 is a row given twice."""
        X, y = unmasked(X), unmasked(y)
        X, y = validate_data(self, X, y, multi_output=True, y_numeric=True, dtype=np.float64)
        found = self._trained(self.method, *_merged(X, y, sample_weight))
        self.posterior_ = found if isinstance(found, rbf.Posterior) else None
        return self

    def predict(self, X: ArrayLike, return_std: bool = False) -> Any:
        """Return each row's output and, if asked, the standard deviation of a measurement there."""
        X = self._rows(X)
        if not return_std:
            return self._outputs(X)
        if self.posterior_ is None:
            raise ValueError(
                "Only kernel ridge gives error bars: leave method and units out, or pass "
                "method=KernelRidge()."
            )
        with jax.enable_x64(True):
            return self._outputs(X), np.array(self.posterior_.std(X, noise=True))


class RBFClassifier(ClassifierMixin, _Estimator):
    """A network with an output for each class. The arguments are those of `RBFRegressor`.

    The outputs are fitted to 1 for a row's class and 0 for the others (Rifkin and Klautau, 2004).
    Probabilities are their softmax, at the `sharpness_` that best predicts rows left out.

    Example:
        >>> x = np.linspace(-1, 1, 40)[:, None]
        >>> RBFClassifier().fit(x, np.where(abs(x[:, 0]) < 0.5, "in", "out")).predict([[0], [0.9]])
        array(['in', 'out'], dtype='<U3')
    """

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the network, and return the estimator. A weight of 2 is a row given twice."""
        X, y = validate_data(self, unmasked(X), y, dtype=np.float64)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        X, wanted, w = _merged(X, np.eye(len(self.classes_))[labels], sample_weight)
        method = (self.method or rbf.Auto()).chosen(self.units, self.kernel, self.normalised)
        # A rare class would pass for wild targets.
        method = method.method if isinstance(method, rbf.Resistant) else method
        found = self._trained(method, X, wanted, w)
        is_posterior = isinstance(found, rbf.Posterior)
        unseen = wanted - found.residuals * found.net.outputs.spread if is_posterior else None  # type: ignore[attr-defined]
        self.sharpness_ = _sharpness(self._outputs(X) if unseen is None else unseen, wanted, w)
        return self

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return each row's probability of each of the `classes_`."""
        return softmax(self._outputs(self._rows(X)) * self.sharpness_, axis=1)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return each row's most probable class."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]


def _merged(X: Any, y: Any, weights: ArrayLike | None) -> tuple[Any, Any, Any]:
    """Equal rows as one, with the sum of their weights, so that both ways give one fit."""
    w = checked_weights(weights, X)
    counted = slice(None) if w is None else np.asarray(w) > 0
    table = np.column_stack([X, y])[counted]
    _, first, group = np.unique(table, axis=0, return_index=True, return_inverse=True)
    if w is None and len(first) == len(X):
        return X, y, None
    totals = np.bincount(group, None if w is None else np.asarray(w)[counted])
    if len(first) == len(X) and np.ptp(totals) == 0:
        return X, y, None
    return X[counted][first], y[counted][first], totals


def _sharpness(outputs: np.ndarray, wanted: np.ndarray, w: np.ndarray | None) -> float:
    doubt = 1 / (len(wanted) + 2)  # or classes that never overlap would be certain (Platt, 1999)
    wanted = wanted * (1 - doubt) + doubt / wanted.shape[1]

    def loss(power: float) -> float:
        surprise = -np.sum(wanted * log_softmax(np.exp(power) * outputs, axis=1), axis=1)
        return float(np.average(surprise, weights=w))

    return float(np.exp(minimize_scalar(loss, bounds=(-3, 5), method="bounded").x))
