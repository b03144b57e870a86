"""Controllers that build the state from what they have measured and done."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxneuro.control.controller import Controller, Memory, State, perturbed
from jaxneuro.control.linear import OGY
from jaxneuro.control.recorded import RecordedMap
from jaxneuro.core.checks import require_count
from jaxneuro.core.control_flow import scan

_LONGEST_STRAIN = 6  # steps


class Observing(Controller):
    """A controller of a model's state, fed with one measurement at each step.

    Attributes:
        inner: The controller of the state.
        delay: Steps by which the measurements come late. The model bridges them.
    """

    inner: Controller
    delay: int = eqx.field(static=True)

    @property
    def _counts(self) -> tuple[int, int]:
        model = self.inner.map
        return (model.lags, model.kicks) if isinstance(model, RecordedMap) else (1, 0)

    def start(self, x: State) -> Memory:
        lags, kicks = self._counts
        past, pushes = jnp.tile(x, lags), jnp.zeros(kicks + self.delay, x.dtype)
        # With no past yet, a first measurement must not pass for a stay at a fixed point.
        # Once it has counted down to 0, this counts the steps of a hold, below 0.
        waits = jnp.full(1, lags - 1 + self.delay, x.dtype)
        own = self.inner.start(jnp.concatenate([past, pushes[:kicks]]))
        return jnp.concatenate([past, pushes, waits, own])

    def decide(self, x: State, memory: Memory) -> tuple[Float[Array, ""], Memory]:
        (past, pushes, waits, own), kicks = self._parts(memory), self._counts[1]
        past = jnp.concatenate([past[len(x) :], x])
        state, model = jnp.concatenate([past, pushes[:kicks]]), self.inner.map
        if model is not None and self.delay:
            state = scan(
                lambda state, p: (perturbed(model, self.parameter, p, state), None),
                state,
                pushes[kicks:],
            )[0]
        p, own = self.inner.act(state, own)
        if isinstance(self.inner, OGY):
            # Noise may push OGY's wish past the bound, where the bound itself would still hold.
            wish, acts = self.inner.feedback(state)
            strains = (waits[0] < -1) & ~acts & (jnp.abs(wish) < 2.5 * self.max_perturbation)
            p, held = jnp.where(strains, wish, p), jnp.where(strains, waits + 1, 0)
            held = jnp.where(acts, jnp.maximum(waits - 1, -_LONGEST_STRAIN), held)
        else:
            held = jnp.zeros_like(waits)
        memory = jnp.concatenate(
            [past, jnp.roll(pushes, -1), jnp.where(waits > 0, waits - 1, held), own]
        )
        return jnp.where((waits[0] > 0) | jnp.isnan(state).any(), 0, p), memory

    def applied(self, p: Float[Array, ""], memory: Memory) -> Memory:
        past, pushes, waits, own = self._parts(memory)
        pushes = pushes.at[-1].set(p) if len(pushes) else pushes
        return jnp.concatenate([past, pushes, waits, self.inner.applied(p, own)])

    def offset(self, x: State, memory: Memory) -> State:
        (past, pushes, _, own), model = self._parts(memory), self.inner.map
        if not isinstance(model, RecordedMap):
            return self.inner.offset(x, own)
        if self.delay:
            return self.nearest(x)[1]
        return model.newest(self.inner.offset(jnp.concatenate([past[len(x) :], x, pushes]), own))

    def _parts(self, memory: Memory) -> list[Array]:
        assert self.target is not None
        lags, kicks = self._counts
        first = lags * self.target.shape[1]
        return jnp.split(
            memory, [first, first + kicks + self.delay, first + kicks + self.delay + 1]
        )


def delayed(controller: Controller, steps: int) -> Observing:
    """The same controller, for measurements that come late.

    Its model carries each one forward through the perturbations made since (Smith, 1957). Errors
    grow over those steps by the orbit's multiplier, so only a few can be bridged.

    Args:
        controller: One with a model and a target.
        steps: The delay.

    Returns:
        An `Observing` controller.

    Example:
        >>> henon, target = jn.maps.OGYHenon(), [0.884, 0.884]
        >>> law = jn.control.delayed(jn.control.ogy(henon, "a", target, max_perturbation=0.2), 2)
        >>> bool(jn.control.simulate(henon, law, [0.885, 0.884], 99, delay=2).capture_time < 20)
        True
    """
    inner = controller.inner if isinstance(controller, Observing) else controller
    model, target, units = inner.map, inner.target, inner.units
    if model is None or target is None:
        raise ValueError("This controller has no model or no target: build it with ogy.")
    if isinstance(model, RecordedMap):
        target, units = model.newest(target), model.spread
    place = None, inner.parameter, target, inner.max_perturbation
    moduli = None if isinstance(model, RecordedMap) else inner.moduli
    return Observing(*place, inner, require_count("steps", steps), units=units, moduli=moduli)


def for_measurements(controller: Controller) -> Controller:
    """Give a controller of a `RecordedMap` the memory that it needs."""
    return delayed(controller, 0) if isinstance(controller.map, RecordedMap) else controller
