"""Kernel ridge regression, with its kernel and its ridge chosen by Bayesian evidence."""

import dataclasses

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Int, PRNGKeyArray

from jaxneuro.core.arrays import rounded_size
from jaxneuro.core.draws import uniform
from jaxneuro.core.numerics import argmin, matmul, to_float32_digits
from jaxneuro.rbf.conditioning import conditioned
from jaxneuro.rbf.kernels import Kernel, squared_distances
from jaxneuro.rbf.method import FitMethod, Inputs, RowWeights, Targets
from jaxneuro.rbf.network import RBF
from jaxneuro.rbf.process import Process, Sample
from jaxneuro.rbf.selection import Allowed, best_model, tuned
from jaxneuro.rbf.uncertainty import Posterior

POSITIVE_KERNELS = ("gaussian", "matern", "inverse_quadratic", "inverse_multiquadric")

_MOST_EXACT = 4096  # rows
_SEARCHED_WHOLE, _SEARCHED, _REFINED = 512, 384, 1024  # rows
_REFINING_STEPS = 6


class KernelRidge(FitMethod):
    """The mean of a Gaussian process: a unit on every row, and a learnt scale for each feature.

    The weights solve `(K + noise) w = y`. Beyond 4,096 rows, or with fewer `units`, the centres
    are a spread of the rows. Each option below lets the kernel have something more, which it
    keeps only if the evidence rises by more than that costs. A gradient of the fit treats the
    kernel as fixed.

    After Rasmussen and Williams (2006), with the additive parts of Duvenaud and others (2011).

    Args:
        trend: A linear trend, which goes on beyond the data.
        rough: A part with Matérn's kernel of order 3/2, for kinks and fine detail.
        additive: Parts that each depend on one feature, for the 16 that count most.
        directions: Up to four directions that mix the features.

    Example:
        >>> x = np.linspace(0, 3, 40)
        >>> net = jn.rbf.fit(x, x**2, jn.rbf.KernelRidge(), key=key)
        >>> net.units, round(float(net(2.0)), 3)
        (40, 4.0)
    """

    trend: bool = eqx.field(default=False, static=True)
    rough: bool = eqx.field(default=False, static=True)
    additive: bool = eqx.field(default=False, static=True)
    directions: bool = eqx.field(default=False, static=True)

    def chosen(self, units: int | None, kernel: Kernel, normalised: bool) -> FitMethod:
        if kernel not in POSITIVE_KERNELS or normalised:
            raise ValueError(
                f"Kernel ridge needs one of the kernels {', '.join(POSITIVE_KERNELS)}, not "
                "normalised: use Projection() for any other."
            )
        return self

    def padded_rows(self, rows: int) -> int:
        return rounded_size(rows, 32)

    def default_units(self, rows: int, dim: int, outputs: int) -> int:
        if rows <= _MOST_EXACT:
            return rows
        return int(np.clip((4e10 / rows) ** 0.5, 768, 2048)) // 128 * 128

    def train(
        self,
        net: RBF,
        z: Inputs,
        t: Targets,
        key: PRNGKeyArray,
        progress: bool,
        w: RowWeights = None,
    ) -> Posterior:
        order_key, centre_key = jax.random.split(key)
        z = to_float32_digits(z)
        order, w = _in_random_order(z, t, jnp.ones(len(z)) if w is None else w, order_key)
        data = z[order], t[order], w
        process, variance = self._process(str(net.kernel), *lax.stop_gradient(data), progress)
        found = conditioned(net, process, variance, data, centre_key)
        back = jnp.zeros_like(order).at[order].set(jnp.arange(len(z), dtype=order.dtype))
        return dataclasses.replace(
            found, residuals=found.residuals[back], deviations=found.deviations[back]
        )

    def _process(
        self, kernel: str, z: Inputs, t: Targets, w: Array, progress: bool
    ) -> tuple[Process, Array]:
        """Search on a few rows, and refine what is found on more."""
        rows, t = len(z), t - matmul(w, t)[None] / w.sum()
        # Constant targets have no best settings, and any will fit them.
        varies = jnp.any(jnp.abs(t * w[:, None]) > 1e-12)
        t = jnp.where(varies, t, np.cos(np.arange(rows) ** 2.0)[:, None])
        allowed = Allowed(self.trend, self.rough, self.additive, self.directions)
        form = kernel, min(rows, _MOST_EXACT), allowed.sizes(z.shape[1])

        def sample(picks: Array | slice, counts: Array | int = 1) -> Sample:
            return Sample(z[picks], t[picks], counts * w[picks], *form)

        few = sample(slice(rows if rows <= _SEARCHED_WHOLE else _SEARCHED))
        if rows >= 2 * _REFINED:
            few = sample(*_with_close_pairs(z, w, _SEARCHED_WHOLE))
        best = best_model(few, allowed, progress)
        if rows > _SEARCHED_WHOLE:
            more = sample(slice(max(_REFINED, rows // 2 if rows <= _MOST_EXACT else 0)))
            best = tuned(
                more, best.model, jnp.int32(_REFINING_STEPS), jnp.asarray(np.float64(np.inf))
            )
        return few.process(best.model), best.judged.variance


def _in_random_order(
    z: Inputs, t: Targets, w: Array, key: PRNGKeyArray
) -> tuple[Int[Array, " rows"], Array]:
    """An order that does not depend on the given one, and weights of mean 1 in that order.

    Rows that repeat one another would pass for a lack of noise, so one takes their whole weight.
    """
    rows, w = lax.stop_gradient((jnp.hstack([z, t]), w))
    marks = jnp.where(
        w > 0, jnp.sum(rows * np.sin(1.0 + np.arange(rows.shape[1]))[None], axis=1), jnp.inf
    )
    order = jnp.argsort(marks).astype(jnp.int32)
    is_new = jnp.any(rows[order] != jnp.roll(rows[order], 1, axis=0), axis=1).at[0].set(True)
    group = jnp.cumsum(is_new, dtype=jnp.int32) - 1
    w = jnp.where(is_new, jax.ops.segment_sum(w[order], group, len(w))[group], 0)
    shuffle = jnp.argsort(jnp.where(w > 0, uniform(key, w.shape, w.dtype)[group], 2))
    return order[shuffle], w[shuffle] * jnp.sign(w).sum() / w.sum()


def _with_close_pairs(z: Inputs, w: Array, count: int) -> tuple[Array, Array]:
    """Rows, and 1 for each that is no repeat. Only close pairs can tell fine detail from noise."""
    pairs = count // 4
    pool = slice(count - pairs, 16_384)
    squares = jnp.where(w[None, pool] > 0, squared_distances(z[:pairs], z[pool]), jnp.inf)
    picks = jnp.hstack([jnp.arange(pool.start, dtype=jnp.int32), pool.start + argmin(squares, 1)])
    return picks, (~jnp.tril(picks[:, None] == picks[None], -1).any(axis=1)).astype(w.dtype)
