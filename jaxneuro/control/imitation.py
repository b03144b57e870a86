"""The paper's controller: an RBF network that has learnt OGY's law from examples."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxneuro import rbf
from jaxneuro.control.controller import Memory, State, at_phase, inner
from jaxneuro.control.linear import OGY
from jaxneuro.control.ogy import in_float64
from jaxneuro.core.arrays import Scalar
from jaxneuro.core.checks import require_count, require_key
from jaxneuro.core.draws import uniform
from jaxneuro.execution import run_compiled


class Imitation(OGY):
    """Acts where OGY does, with the perturbation from a network for each point of the target.

    Attributes:
        nets: The networks, stacked. Each takes the offset from its point, whitened.
        whitening: For each point, the matrix that gives its examples unit covariance.
        at_target: Each network's own error at its point, which is subtracted: it would
            otherwise become a lasting offset.
    """

    nets: rbf.RBF
    whitening: Float[Array, "period dim dim"]
    at_target: Float[Array, " period"]

    def decide(self, x: State, memory: Memory) -> tuple[Float[Array, ""], Memory]:
        phase, offset = self.nearest(x)
        net, whitening, error = at_phase((self.nets, self.whitening, self.at_target), phase)
        p = net(jnp.stack([inner(row, offset) for row in whitening])) - error
        return jnp.where(self.feedback(x)[1], p, 0), memory


def imitate(
    controller: OGY,
    *,
    key: PRNGKeyArray,
    method: rbf.FitMethod | None = None,
    units: int | None = None,
    samples: int = 1000,
) -> Imitation:
    """Train an RBF network on an OGY controller's (state, perturbation) pairs.

    Args:
        controller: The teacher, from `ogy` or `from_data`.
        key: The source of the examples and of the fit's randomness.
        method: How to fit; by default the paper's k-means, k-nearest widths and LMS.
        units: The network's size; by default 8 for each coordinate.
        samples: Examples for each point of the target, drawn from where the teacher acts.

    Returns:
        An `Imitation`, which acts where its teacher does.

    Example:
        >>> henon, target = jn.maps.OGYHenon(), [0.884, 0.884]
        >>> teacher = jn.control.ogy(henon, "a", target, max_perturbation=0.05)
        >>> copy = jn.control.imitate(teacher, key=key)
        >>> bool(abs(copy([0.89, 0.88]) - teacher([0.89, 0.88])) < 0.005)
        True
    """
    require_key(key)
    if type(controller) is not OGY:
        raise ValueError(
            f"controller must come from ogy or from_data, not be a {type(controller).__name__}."
        )
    samples = require_count("samples", samples, 10)
    units = 8 * controller.gains.shape[1] if units is None else units

    def build(teacher: OGY, method: rbf.FitMethod) -> Imitation:
        nets, whitening, errors = run_compiled(_networks, teacher, method, key, units, samples)
        return teacher.extended(Imitation, nets=nets, whitening=whitening, at_target=errors)

    return in_float64(
        build, controller, rbf.LMS(neighbours=units // 2 or 1) if method is None else method
    )


def _networks(
    teacher: OGY, method: rbf.FitMethod, key: PRNGKeyArray, units: int, samples: int
) -> tuple[rbf.RBF, Array, Array]:
    """For each point of the target: the network, the whitening, and its output there."""
    scale = jnp.ones_like(teacher.gains[0]) if teacher.units is None else teacher.units

    def learn(point: Array, gain: Array, radius: Array, key: Array) -> tuple[rbf.RBF, Array, Array]:
        example_key, fit_key = jax.random.split(key)
        strip = gain * scale, radius, teacher.max_perturbation
        offsets = scale[None] * _examples(point / scale, *strip, samples, example_key)
        whitening = jnp.linalg.inv(jnp.linalg.cholesky(offsets.T @ offsets / samples))
        net = rbf.fit(offsets @ whitening.T, offsets @ gain, method, key=fit_key, units=units)
        return net, whitening, net(jnp.zeros_like(point))

    assert teacher.target is not None
    keys = jax.random.split(key, len(teacher.gains))
    return jax.vmap(learn)(teacher.target, teacher.gains, teacher.radii, keys)


def _examples(
    point: Array, gain: Array, radius: Array, bound: Scalar, count: int, key: PRNGKeyArray
) -> Array:
    """Offsets that fill the strip in which OGY acts."""
    size = jnp.abs(point).max()
    radius = jnp.minimum(radius, jnp.clip(4 * size, 1, 40))  # a linear map's is infinite
    cube = radius * uniform(key, (count, len(point)), point.dtype, -1, 1)
    across = cube @ gain
    narrowing = jnp.minimum(bound / (radius * jnp.linalg.norm(gain)), 1)
    return cube - (1 - narrowing) * jnp.outer(across, gain) / (gain @ gain + 1e-300)
