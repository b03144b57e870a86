"""The status that every result carries, and how results print."""

import dataclasses
import enum
from typing import ClassVar

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from jaxneuro.core.module import Module, described, has_numbers


class Status(enum.IntEnum):
    """How a run ended. The first two are `ok`."""

    FINISHED = 0
    """It took every step."""
    STOPPED = 1
    """It met its stopping rule."""
    DIVERGED = 2
    """Its state escaped or stopped being finite."""
    UNCONVERGED = 3
    """It stayed finite, but did not find what it was looking for."""
    IMPRECISE = 4
    """Its answer is lost in rounding."""


def status_where(ok: Array, failure: Status = Status.DIVERGED) -> Int[Array, "*runs"]:
    """`FINISHED` where `ok` holds, `failure` elsewhere."""
    return jnp.where(ok, np.int32(Status.FINISHED), np.int32(failure))


class Result(Module):
    """A pytree of outcomes with a `status` for each run.

    Attributes:
        status: A `Status` for each run.

    Example:
        >>> result = jn.run(lambda x: x * x, 1e30, 30)
        >>> bool(result.ok), jn.Status(int(result.status)).name
        (False, 'DIVERGED')
    """

    status: Int[Array, "*runs"] = eqx.field(kw_only=True)
    codes: ClassVar[dict[str, type[enum.IntEnum]]] = {"status": Status}
    """The fields that print by name."""

    @property
    def ok(self) -> Bool[Array, "*runs"]:
        """Whether each run finished or stopped, rather than failed."""
        return self.status <= int(Status.STOPPED)

    def __repr__(self) -> str:
        names = [field.name for field in dataclasses.fields(self) if field.name != "status"]
        lines = [f"{name}={self._described(name)}" for name in [*names, "status"]]
        body = ",\n".join(lines).replace("\n", "\n  ")
        return f"{type(self).__name__}(\n  {body}\n)"

    def _described(self, name: str) -> str:
        value, kind = getattr(self, name), self.codes.get(name)
        if kind is None or not has_numbers(value):
            return repr(value) if isinstance(value, Result) else described(value)
        if value.ndim == 0:
            return kind(int(value)).name
        tally = zip(*np.unique(np.asarray(value), return_counts=True), strict=True)
        return ", ".join(f"{count} {kind(code).name}" for code, count in tally)
