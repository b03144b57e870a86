"""The paper's dynamics: du/dt = Wv + b by Euler steps."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray, PyTree

from jaxneuro.core.arrays import ArrayLike, Scalar, as_real, parameter
from jaxneuro.core.checks import require_positive, require_scalars
from jaxneuro.core.draws import uniform
from jaxneuro.hopfield.activations import Activation, Fourier
from jaxneuro.hopfield.network import Network, as_inputs
from jaxneuro.problems import Encoding, Method, Problem


class Euler(Method):
    """`u <- u + dt · drive(activation(u))`, all neurons at once, with no leak term.

    From Xu, He and Zhang (2008), after Hopfield and Tank (1985).

    Args:
        activation: Any elementwise function of `u`; as a module, its leaves can be swept too.
        dt: The step. The paper takes 0.4 for its ten cities; its camel run needs 0.2.
        spread: Random starts are uniform in `±spread`.

    Example:
        >>> from jaxneuro.problems import six_hump_camel
        >>> activation = Fourier(mu0=3, mu1=3, mu2=3, alpha1=0.1, alpha2=0.1)
        >>> network = Euler(activation, dt=0.2).system(six_hump_camel())
        >>> [round(float(v), 4) for v in network.output(network.step([0, 0]))]
        [0.2974, 0.6458]
    """

    activation: Activation = eqx.field(default_factory=Fourier)
    dt: Scalar = parameter(0.4)
    spread: Scalar = parameter(1.0)

    def __check_init__(self) -> None:
        require_scalars(dt=self.dt, spread=self.spread)
        require_positive("dt", self.dt)
        if not callable(self.activation) or isinstance(self.activation, type):
            raise ValueError(
                f"activation must be a function of u such as Fourier(), not {self.activation!r}."
            )

    def system(self, problem: Problem, steps: int | None = None) -> EulerNetwork:
        self.require_kind(problem, Encoding)
        return EulerNetwork(problem, self)


class EulerNetwork(Network):
    """`Euler` on a problem. Its state is the array of inputs `u`."""

    method: Euler
    steps_in_lanes = True

    def init(self, key: PRNGKeyArray) -> Array:
        unit = uniform(key, self.problem.neurons, self.problem.dtype, -1, 1)
        return unit * jnp.asarray(self.method.spread, unit.dtype)

    def prepare(self, state: PyTree) -> Array:
        return as_inputs(self.problem, state)

    def step(self, u: ArrayLike) -> Array:
        u = jnp.asarray(as_real(u))
        return u + jnp.asarray(self.method.dt, u.dtype) * self.problem.drive(self.output(u))

    def output(self, u: Array) -> Array:
        return self.method.activation(u).astype(u.dtype)
