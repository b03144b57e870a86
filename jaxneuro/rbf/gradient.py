"""Gradient descent on every parameter of a network."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray, PyTree
lazy import optax

from jaxneuro.core.arrays import Scalar, parameter, widen
from jaxneuro.core.checks import require_count, require_positive, require_scalars
from jaxneuro.core.result import Status
from jaxneuro.rbf.descent import Fitting, clear_margin, shape_of, split, with_shape
from jaxneuro.rbf.method import (
    FitMethod,
    Inputs,
    RowWeights,
    Targets,
    Training,
    mean_square_error,
    placed,
)
from jaxneuro.rbf.network import RBF
from jaxneuro.rbf.ridge import solve


class Gradient(FitMethod):
    """Descend the mean square error in weights, centres, widths and scales together.

    It starts from k-means and ridge weights, and returns the network of the best step, if
    that is clearly better than the start.

    Args:
        optimizer: Any optax optimiser; by default Adam, with a cosine decay.
        learning_rate: The default optimiser's first rate.
        steps: The most steps to take.
        batch_size: Rows to a step.
        validation: The share of rows (1,024 at most) held out to choose the best step by.
        patience: Stop after so many steps without a new best.

    Example:
        >>> x = np.linspace(0, 3, 40)
        >>> net = jn.rbf.fit(x, x**2, jn.rbf.Gradient(), key=key, units=10)
        >>> round(float(net(2.0)))
        4
    """

    optimizer: optax.GradientTransformation | None = None
    learning_rate: Scalar = parameter(0.02)
    steps: int = eqx.field(default=1000, static=True)
    batch_size: int = eqx.field(default=512, static=True)
    validation: float = eqx.field(default=0.15, static=True)
    patience: int = eqx.field(default=300, static=True)

    def __check_init__(self) -> None:
        require_scalars(learning_rate=self.learning_rate)
        require_positive("learning_rate", self.learning_rate)
        for name in ("steps", "batch_size", "patience"):
            require_count(name, getattr(self, name), 1)
        if not 0 <= self.validation < 1:
            raise ValueError(f"validation must be a share in [0, 1), not {self.validation}.")
        if self.optimizer is not None and not hasattr(self.optimizer, "update"):
            raise ValueError("optimizer must be an optax optimiser, such as optax.adam(1e-2).")

    def train(
        self,
        net: RBF,
        z: Inputs,
        t: Targets,
        key: PRNGKeyArray,
        progress: bool,
        w: RowWeights = None,
    ) -> Training:
        place_key, descent_key = jax.random.split(key)
        net = placed(net, z, place_key)
        return self.descend(
            net.replace(widths=1.4 * net.widths), z, t, w, descent_key, progress=progress
        )

    def descend(
        self,
        net: RBF,
        z: Inputs,
        t: Targets,
        w: RowWeights,
        key: PRNGKeyArray,
        gates: Array | None = None,
        progress: bool = False,
    ) -> Training:
        """Descend from the hidden layer of `net`. Units whose gate is 0 stay switched off."""
        split_key, batch_key = jax.random.split(key)
        rows = split(z, t, w, self.validation, split_key)
        # A firm penalty: large weights that cancel would not survive the first step.
        penalty = jnp.maximum(solve(net, *rows.learn, gates=gates).penalty, 1e-3)
        net = solve(net, *rows.learn, penalty, gates=gates).net
        on = 1 if gates is None else widen(gates, net.weights)

        def objective(
            parameters: PyTree, z: Inputs, t: Targets, w: RowWeights
        ) -> tuple[Array, tuple[RBF, Array]]:
            moved = with_shape(net, parameters).replace(
                weights=on * parameters["weights"], bias=parameters["bias"]
            )
            error = mean_square_error(moved, z, t, w)
            return error, (moved, error)

        decay = optax.cosine_decay_schedule(1.0, self.steps)
        optimizer = self.optimizer or optax.adam(lambda step: self.learning_rate * decay(step))
        margin = clear_margin(len(rows.judge[0])) if self.validation else 0.0
        descent = Fitting(
            optimizer, objective, rows, int(self.batch_size), int(self.patience), 1, margin
        )
        start = shape_of(net) | {"weights": net.weights, "bias": net.bias}
        run = descent.run(start, net, int(self.steps), batch_key, progress)
        status = jnp.where(jnp.isfinite(run.state.errors[0]), run.status, int(Status.DIVERGED))
        return Training(run.state.best, *run.trace.T, status=status)
