"""The papers' recipe: k-means centres, k-nearest widths, and sample-by-sample LMS."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxneuro.core.arrays import ArrayLike, Scalar, as_real, optional_parameter
from jaxneuro.core.checks import require_count, require_positive, require_scalars
from jaxneuro.core.draws import normal
from jaxneuro.core.driver import run_steps
from jaxneuro.core.numerics import matmul
from jaxneuro.core.system import StepNumber, System
from jaxneuro.rbf.descent import shuffled
from jaxneuro.rbf.method import (
    FitMethod,
    Inputs,
    Responses,
    RowWeights,
    Targets,
    Training,
    placed,
    with_weights,
)
from jaxneuro.rbf.network import RBF
from jaxneuro.rbf.rows import map_rows

Layer = Float[Array, "outputs units+1"]  # the bias is the weight of a constant unit

_DEFAULT_UPDATES = 200_000
_LARGEST_TABLE = 2**23  # responses kept between epochs


class LMS(FitMethod):
    """Least mean squares: after each sample, `w <- w + rate · error · phi`.

    From Widrow and Hoff (1960), with the hidden layer of Moody and Darken (1989).

    Args:
        rate: A constant rate. By default it starts at half of what the largest `|phi|²` allows,
            and falls to 0 over the second half, so that the weights settle.
        epochs: Passes over the data; by default, enough for about 200,000 updates.
        normalised: Divide each update by `|phi|²` (NLMS); rates below 2 are then stable.
        neighbours: The `k` of the k-nearest widths.
        shuffle: Present the samples in a random order, the same in each epoch.

    Example:
        >>> x = np.linspace(0, 3, 40)
        >>> net = jn.rbf.fit(x, x**2, jn.rbf.LMS(), key=key, units=10)
        >>> round(float(net(2.0)))
        4
    """

    rate: Scalar | None = optional_parameter()
    epochs: int | None = eqx.field(default=None, static=True)
    normalised: bool = eqx.field(default=False, static=True)
    neighbours: int = eqx.field(default=2, static=True)
    shuffle: bool = eqx.field(default=True, static=True)

    def __check_init__(self) -> None:
        require_scalars(rate=self.rate)
        require_positive("rate", self.rate)
        require_count("epochs", self.epochs or 0)
        require_count("neighbours", self.neighbours, 1)

    def update(self, net: RBF, x: ArrayLike, y: ArrayLike) -> RBF:
        """Learn from one sample, online. The default rate is stable for any sample.

        Args:
            net: The network.
            x: One input.
            y: Its target.

        Returns:
            The network with its weights moved.
        """
        phi = _with_constant(net.features(x))
        target = net.outputs.apply(as_real(y).reshape(-1), phi.dtype)
        if net.trend is not None and phi.ndim == 1:
            target -= matmul(net.standardised(x), net.trend.astype(phi.dtype)).reshape(-1)
        if phi.ndim != 1 or target.size != net.bias.size:
            raise ValueError("update takes one sample: use jax.lax.scan, or fit, for many.")
        rate = self._rate(jnp.maximum(phi @ phi, len(phi)))
        return _with_layer(net, self._learn(_layer(net), phi, target, rate)[0])

    def train(
        self,
        net: RBF,
        z: Inputs,
        t: Targets,
        key: PRNGKeyArray,
        progress: bool,
        w: RowWeights = None,
    ) -> Training:
        place_key, weight_key = jax.random.split(key)
        net = placed(net, z, place_key, self.neighbours)
        small = 0.01 * normal(weight_key, net.weights.shape, jnp.float32)
        return self.teach(
            net.replace(weights=small.astype(z.dtype)), z, t, w, key, progress=progress
        )

    def teach(
        self,
        net: RBF,
        z: Inputs,
        t: Targets,
        w: RowWeights,
        key: PRNGKeyArray,
        gates: Array | None = None,
        progress: bool = False,
    ) -> Training:
        """Train the output layer of `net` on standardised data, from its present weights."""
        rows, respond = len(z), Responses(net, gates)
        epochs = min(max(_DEFAULT_UPDATES // rows, 1), 2000) if self.epochs is None else self.epochs
        if self.shuffle:
            z, t, w = shuffled(z, t, w, key)
        largest = map_rows(lambda block: jnp.sum(respond(block) ** 2, axis=1), z).max() + 1
        table = _with_constant(respond(z)) if rows * net.units <= _LARGEST_TABLE else None
        updates = _Updates(
            self,
            respond,
            z,
            t,
            None if w is None else w / w.max(),
            table,
            self._rate(largest),
            rows * epochs,
        )
        start = _layer(net), jnp.zeros((), z.dtype)
        run = run_steps(
            updates,
            start,
            rows * int(epochs),
            every=rows,
            record=lambda s: s[1] / rows,
            progress=progress,
        )
        held_out = jnp.full_like(run.trace, jnp.nan)
        return Training(_with_layer(net, run.state[0]), run.trace, held_out, status=run.status)

    def _rate(self, largest_square: Array) -> Scalar:
        if self.rate is not None:
            return self.rate
        return 0.5 if self.normalised else 0.5 / largest_square

    def _learn(self, layer: Layer, phi: Array, target: Array, rate: Scalar) -> tuple[Layer, Array]:
        error = target - jnp.sum(layer * phi[None], axis=1)
        gain = jnp.asarray(rate, layer.dtype) / (jnp.sum(phi * phi) if self.normalised else 1)
        return (layer + gain * error[:, None] * phi[None]).astype(layer.dtype), error


class _Updates(System):
    """One step shows one sample. The state is the layer and the epoch's error."""

    method: LMS
    respond: Responses
    z: Inputs
    t: Targets
    w: RowWeights  # scales the rate
    table: Float[Array, "rows units+1"] | None
    rate: Scalar
    updates: int

    def step(self, state: tuple[Layer, Array], step_number: StepNumber) -> tuple[Layer, Array]:
        layer, total = state
        row = jax.lax.rem(step_number, jnp.int32(len(self.z)))
        phi = _with_constant(self.respond(self.z[row])) if self.table is None else self.table[row]
        rate = self.rate if self.w is None else self.rate * self.w[row]
        if self.method.rate is None:
            rate *= jnp.minimum(1, 2 - 2 * step_number.astype(layer.dtype) / self.updates)
        layer, error = self.method._learn(layer, phi, self.t[row], rate)
        return layer, jnp.where(row == 0, 0, total) + jnp.mean(error**2)

    def diverged(self, state: tuple[Layer, Array]) -> Array:
        return ~(state[1] < 1e30)


def _with_constant(phi: Array) -> Array:
    return jnp.concatenate([phi, jnp.ones_like(phi[..., :1])], axis=-1)


def _layer(net: RBF) -> Layer:
    return jnp.vstack([net.weights.reshape(net.units, -1), net.bias.reshape(1, -1)]).T


def _with_layer(net: RBF, layer: Layer) -> RBF:
    return with_weights(net, layer[:, :-1].T, layer[:, -1])
