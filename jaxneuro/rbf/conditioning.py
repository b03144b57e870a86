"""From a process and data to a posterior, with a unit on every row or on some."""

import dataclasses

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from jaxneuro.core.numerics import in_two_parts, matmul, quantile, to_float32_digits
from jaxneuro.core.result import status_where
from jaxneuro.rbf.evidence import solved
from jaxneuro.rbf.method import Inputs, Targets
from jaxneuro.rbf.network import RBF
from jaxneuro.rbf.placement import spread_out
from jaxneuro.rbf.process import Process
from jaxneuro.rbf.rows import map_rows, sum_rows
from jaxneuro.rbf.structure import Structure
from jaxneuro.rbf.uncertainty import Posterior

_POOL = 8  # rows to choose each centre from
_ROWS_TO_CALIBRATE = 2048


def conditioned(
    net: RBF,
    process: Process,
    variance: Array,
    data: tuple[Inputs, Targets, Array],
    key: PRNGKeyArray,
) -> Posterior:
    """The rows are in random order, with those of weight 0 last."""
    z, t, w = data
    # The weights suit the network as float32 will hold it.
    scales, structure = to_float32_digits(_with_telling_scales(process.structure))
    process = Process(structure, *to_float32_digits((process.trend, process.noise)))
    mean = matmul(w, t) / w.sum()
    net, t = net.replace(scales=scales, structure=structure, bias=mean), t - mean[None]
    if net.units >= len(z):
        found = _on_every_row(net.replace(centres=z, widths=jnp.ones(len(z))), process, z, t, w)
    else:
        pool = jnp.where(w[:, None] > 0, z, z[:1])[: _POOL * net.units]
        net = net.replace(centres=spread_out(pool, scales, net.units, key))
        found = _on_some_rows(net, process, variance, z, t, w)
    return _calibrated(found, w)


def _with_telling_scales(structure: Structure) -> tuple[Array, Structure]:
    """The same structure after scales that say how steep each feature is expected to be."""
    parts = structure.parts
    joint = structure.own**2 + jnp.sum(structure.directions**2, axis=0)
    squares = jnp.where(parts.axis.any(axis=1, keepdims=True), parts.axis**2, joint[None])
    scales = jnp.sqrt(matmul(parts.share * parts.sharpness, squares) / structure.height) + 1e-12
    parts = parts._replace(axis=parts.axis / scales[None])
    return scales, Structure(structure.own / scales, structure.directions / scales[None], parts)


def _covariance(net: RBF, process: Process, z: Inputs) -> Array:
    return process.around(net.responses(z), z, net.centres)


def _on_every_row(net: RBF, process: Process, z: Inputs, t: Targets, w: Array) -> Posterior:
    covariance, root_w, used = _covariance(net, process, z), jnp.sqrt(w)[:, None], w[:, None] > 0
    solution, root = solved(process.measured(covariance, w), root_w * t)
    weights, explained = root_w * solution, root * root_w.T
    variance = jnp.sum(weights * t, axis=0) / jnp.sign(w).sum()
    precision = jnp.sum(root**2, axis=0)[:, None] * jnp.where(used, w[:, None], 1)
    errors = t - matmul(covariance, weights)
    residuals = jnp.where(used, weights / precision, errors)
    # A row of weight 0 is as uncertain as a typical one that is left out.
    typical = jnp.sum(w[:, None] / precision) / w.sum()
    deviations = jnp.sqrt(jnp.where(used, 1 / precision, typical) * variance[None])
    fit = (
        residuals,
        deviations,
        variance,
        process.noise,
        process.trend,
        in_two_parts(explained),
        None,
    )
    seen, unseen = (jnp.mean(w[:, None] * x**2)[None] / w.mean() for x in (errors, residuals))
    return _posterior(_with_layer(net, process, weights), seen, unseen, fit)


def _on_some_rows(
    net: RBF, process: Process, variance: Array, z: Inputs, t: Targets, w: Array
) -> Posterior:
    """The function is taken to follow from its values at the centres (Seeger and others, 2003)."""

    def sums(w: Array, z: Inputs, t: Targets) -> tuple[Array, Array]:
        rows = jnp.sqrt(w) * _covariance(net, process, z)
        return _gram(rows), matmul(rows.T, jnp.sqrt(w) * t)

    (gram, cross), identity = sum_rows(sums, w, z, t), jnp.eye(net.units)
    prior = _covariance(net, process, net.centres)
    prior += 1e-14 * jnp.trace(prior) * identity
    weights, root = solved(gram + process.noise * prior + 1e-16 * jnp.trace(gram) * identity, cross)
    residuals = t - map_rows(lambda z: matmul(_covariance(net, process, z), weights), z)
    errors = matmul(w, residuals**2) / w.sum()
    roots = solved(prior, cross).root, jnp.sqrt(process.noise) * root
    noise = jnp.maximum(process.noise, jnp.mean(errors / variance) / 2)
    fit = residuals, residuals, variance, noise, process.trend, *map(in_two_parts, roots)
    unseen = errors.mean() / (1 - jnp.minimum(net.units / jnp.sign(w).sum(), 0.5)) ** 2
    found = _posterior(_with_layer(net, process, weights), errors.mean()[None], unseen[None], fit)
    doubt = found.doubt(z[:_ROWS_TO_CALIBRATE])
    doubt = jnp.hstack([doubt, jnp.full(len(z) - len(doubt), doubt.mean())])
    deviations = jnp.sqrt((doubt + noise / jnp.where(w > 0, w, 1))[:, None] * variance[None])
    return dataclasses.replace(found, deviations=deviations)


def _gram(rows: Array) -> Array:
    """`rowsᵀ rows`, without computing its upper right quarter."""
    half = rows.shape[1] // 2
    left, lower = rows[:, :half], matmul(rows[:, half:].T, rows)
    return jnp.vstack([jnp.hstack([matmul(left.T, left), lower[:, :half].T]), lower])


def _with_layer(net: RBF, process: Process, weights: Array) -> RBF:
    bias = net.bias + process.structure.height * weights.sum(axis=0)
    layer = weights, bias, process.trend * matmul(net.centres.T, weights)
    shape = net.weights.shape[1:]
    return net.with_exact_layer(*(x.reshape(x.shape[:-1] + shape) for x in layer))


def _posterior(net: RBF, losses: Array, unseen: Array, fit: tuple) -> Posterior:
    return Posterior(net, losses, unseen, *fit, status=status_where(jnp.isfinite(losses[0])))


def _calibrated(found: Posterior, w: Float[Array, " rows"]) -> Posterior:
    """Widen or narrow all intervals, so that those of 95% hold that share of the residuals."""
    ratios = lax.stop_gradient(jnp.abs(found.residuals) / (found.deviations + 1e-200))
    ratios, used = ratios[:_ROWS_TO_CALIBRATE], w[:_ROWS_TO_CALIBRATE] > 0
    rows = used.sum(dtype=w.dtype)
    measured = quantile(ratios, used, 0.95) / 1.96 + 1e-3
    # Few rows measure that poorly, and the settings were chosen on the same ones.
    trust = rows / (rows + 60) * jnp.where(measured > 1, 1, 0.4)
    factor = measured**trust * (1 + 8 / (rows + 10))
    return dataclasses.replace(
        found, variance=found.variance * factor**2, deviations=found.deviations * factor[None]
    )
