"""The Gaussian process behind kernel ridge: its settings, their evidence, and its curvature."""

from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxneuro.core.numerics import matmul
from jaxneuro.rbf.evidence import of_covariance
from jaxneuro.rbf.kernels import KERNELS, rough
from jaxneuro.rbf.method import Inputs, Targets
from jaxneuro.rbf.structure import Part, Structure, with_part

_ROUNDING = 4e-16  # of the signal's variance, for each row: the least noise that Cholesky bears


class Places(NamedTuple):
    """Where each group lies in the vector of settings. All but the directions are logarithms.

    Parts come in pairs, smooth and rough, and the joint pair is the first.
    """

    level: slice  # of all the features' scales
    scales: slice  # about that level; empty if there are too many to learn
    directions: slice
    shares: slice
    sharpness: slice
    trend: slice
    noise: slice

    @classmethod
    def of(cls, scales: int, directions: int, parts: int) -> Places:
        ends = np.cumsum([0, 1, scales, directions, parts, parts, 1, 1]).tolist()
        return cls(*map(slice, ends[:-1], ends[1:], strict=True))

    def filled(self, **groups: float | np.ndarray) -> np.ndarray:
        """A vector with these values in these groups, and 0 elsewhere."""
        vector = np.zeros(self.noise.stop)
        for name, value in groups.items():
            vector[getattr(self, name)] = value
        return vector


class Model(NamedTuple):
    """Settings, 1 for each that is in use, and the parts' axes."""

    settings: Float[Array, " settings"]
    on: Float[Array, " settings"]
    axes: Float[Array, "parts dim"]


class Process(NamedTuple):
    """The covariance `structure + constant + trend · z·z'`, and the noise of a row of weight 1."""

    structure: Structure
    trend: Float[Array, ""]
    noise: Float[Array, ""]

    def around(self, responses: Array, z: Array, centres: Array) -> Array:
        """The covariance of the function, given the structure's part of it."""
        return responses + self.structure.height + self.trend * matmul(z, centres.T)

    def measured(self, covariance: Array, w: Float[Array, " rows"]) -> Array:
        """That of targets times √w. A row of weight 0 stands apart, with a variance of 1."""
        root = jnp.sqrt(w)[:, None]
        return root * covariance * root.T + jnp.where(root > 0, self.noise, 1) * jnp.eye(len(w))


class Judgement(NamedTuple):
    """The evidence at some settings, with its derivatives by them."""

    loss: Float[Array, ""]  # -2 log evidence
    gradient: Float[Array, " settings"]
    curvature: Float[Array, "settings settings"]
    variance: Float[Array, " outputs"]  # by which the covariance must be multiplied
    pulls: Float[Array, "rows dim"]  # times the metric, the gradient of the joint parts' fit


class Sample(eqx.Module):
    """Rows to judge settings on, out of so many in all."""

    z: Inputs
    t: Targets
    w: Float[Array, " rows"]
    kernel: str = eqx.field(static=True)
    all_rows: int = eqx.field(static=True)
    sizes: tuple[int, int, int] = eqx.field(static=True)  # as for `Places.of`

    @property
    def places(self) -> Places:
        return Places.of(*self.sizes)

    def process(self, model: Model) -> Process:
        """The process with these settings."""
        (settings, on, axes), at, dim = model, self.places, self.z.shape[1]
        values = jnp.exp(settings)
        structure = Structure(
            values[at.level] * (values[at.scales] if self.sizes[0] else np.ones(dim)),
            (on * settings)[at.directions].reshape(-1, dim),
            Part(
                (on * values)[at.shares],
                values[at.sharpness],
                jnp.asarray(np.arange(len(axes)) % 2.0),
                axes,
            ),
        )
        trend = (on * values)[at.trend.start]
        floor = _ROUNDING * self.all_rows * (2 * structure.height + trend)
        return Process(structure, trend / dim, values[at.noise.start] + floor)

    @jax.jit
    def judge(self, model: Model) -> Judgement:
        """The curvature is the average information (Gilmour, Thompson and Cullis, 1995).

        For each setting it needs `dK weights`, and the gradient needs `Σ by_matrix · dK`. Autodiff
        would keep each part's matrices for that, at three times the cost.
        """
        z, root, process = self.z, jnp.sqrt(self.w), self.process(model)
        structure, t, rows = process.structure, root[:, None] * self.t, jnp.sign(self.w).sum()
        q = structure.joint_squares(z, z)
        covariance = process.around(structure.summed(self.kernel, q, z, z), z, z)
        evidence = jax.value_and_grad(of_covariance, has_aux=True)
        (loss, (weights, inverse)), by_matrix = evidence(
            process.measured(covariance, self.w), t, rows
        )
        variance = jnp.sum(weights * t, axis=0) / rows + 1e-200
        mixture = np.cos(2.4 * np.arange(t.shape[1]))  # one blend stands for all the outputs
        mixture = mixture / np.linalg.norm(mixture) / jnp.sqrt(variance)
        blend, by_covariance = matmul(weights, mixture), root[:, None] * by_matrix * root[None]  # type: ignore[arg-type]

        # Each setting gets a column: its gradient, and below it the change in the fitted values.
        by_noise = jnp.hstack(
            [
                matmul(jnp.diagonal(by_matrix), jnp.sign(self.w)),
                blend / jnp.where(root > 0, root, 1),
            ]
        )
        floor = _ROUNDING * self.all_rows * by_noise[:, None]
        blend_at_rows = root * blend
        metric, pulls = _by_metric(structure, self.kernel, q, z, by_covariance, blend_at_rows)
        shares, sharpness = _by_parts(structure, self.kernel, q, z, by_covariance, blend_at_rows)
        constant = jnp.hstack([by_covariance.sum(), jnp.full(len(z), blend_at_rows.sum())])
        trend = jnp.hstack(
            [jnp.vdot(matmul(by_covariance, z), z), matmul(z, matmul(blend_at_rows, z))]
        )
        dim, share = z.shape[1], structure.parts.share[None]
        scales = metric[:, :dim] * structure.own[None] ** 2
        columns = jnp.hstack(
            [
                scales.sum(axis=1, keepdims=True),
                scales[:, : self.sizes[0]],
                metric[:, dim:],
                share * (shares + constant[:, None] + 2 * floor),
                share * sharpness,
                process.trend * (trend[:, None] + dim * floor),
                jnp.exp(model.settings[-1]) * by_noise[:, None],
            ]
        )
        changes = root[:, None] * columns[1:]
        overall, size = matmul(blend, changes), matmul(blend, matmul(t, mixture)) + 1e-200  # type: ignore[arg-type]
        curvature = matmul(changes.T, matmul(inverse, changes))
        curvature -= jnp.outer(overall, overall) / size  # which the variance takes up
        return Judgement(loss, columns[0], curvature, variance, pulls)


def _slope(shape: Callable, q: Array) -> Array:
    return jax.jvp(shape, (q,), (jnp.ones_like(q),))[1]


def _by_parts(
    structure: Structure, kernel: str, q: Array, z: Inputs, by_covariance: Array, blend: Array
) -> Float[Array, "2 rows+1 parts"]:
    """The columns of each part's share and sharpness, for a share of 1."""

    def columns(shape: Callable, squares: Array) -> Array:
        changes = jnp.stack([shape(squares), squares * _slope(shape, squares)])
        gradients = matmul(changes.reshape(2, -1), by_covariance.ravel())
        return jnp.hstack([gradients[:, None], matmul(changes, blend)])

    none = jnp.zeros((2, len(z) + 1))
    found = lax.map(lambda part: with_part(part, kernel, q, z, z, columns, none), structure.parts)
    return jnp.moveaxis(found, 0, -1)


def _by_metric(
    structure: Structure, kernel: str, q: Array, z: Inputs, by_covariance: Array, blend: Array
) -> tuple[Float[Array, "rows+1 settings"], Float[Array, "rows dim"]]:
    """The columns of the squared scales, doubled, and of the directions; and the pulls."""
    (share, sharpness, *_), (rank, dim) = structure.parts, structure.directions.shape
    shapes: list[Callable] = [KERNELS[kernel], rough]
    slopes = [share[i] * sharpness[i] * _slope(f, sharpness[i] * q) for i, f in enumerate(shapes)]
    slope = slopes[0] + slopes[1]
    along = jnp.repeat(matmul(z, structure.directions.T), dim, axis=1)
    a, b = jnp.hstack([z, along]), jnp.tile(z, (1, rank + 1))
    # Σ_j m[i, j] (a[i] - a[j]) (b[i] - b[j]), without an array of rows × rows × settings.
    terms = jnp.hstack([jnp.ones((len(z), 1)), a, b, a * b])
    sums = jnp.stack([matmul(slope * by_covariance, terms), matmul(slope, blend[:, None] * terms)])
    total, with_a, with_b, with_both = jnp.split(sums, 1 + a.shape[1] * np.arange(3), axis=2)
    moments = 2 * (a[None] * (b[None] * total - with_b) - b[None] * with_a + with_both)
    pulls = z * total[1] - with_a[1, :, :dim]
    return jnp.vstack([moments[0].sum(axis=0), moments[1]]), pulls
