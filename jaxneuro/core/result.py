"""The status that every result carries, and how results print."""

import dataclasses
import enum
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from jaxneuro.core.arrays import is_traced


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


def status_where(ok: Array, failure: Status = Status.DIVERGED) -> Int[Array, "*runs"]:
    """`FINISHED` where `ok` holds, `failure` elsewhere."""
    return jnp.where(ok, np.int32(Status.FINISHED), np.int32(failure))


class Result(eqx.Module):
    """A pytree of outcomes with a `status` for each run."""

    status: Int[Array, "*runs"] = eqx.field(kw_only=True)

    @property
    def ok(self) -> Bool[Array, "*runs"]:
        """Whether each run finished or stopped, rather than failed."""
        return self.status <= int(Status.STOPPED)

    def __repr__(self) -> str:
        names = [field.name for field in dataclasses.fields(self) if field.name != "status"]
        lines = [f"{name}={_describe(getattr(self, name))}" for name in names]
        lines.append(f"status={_describe_status(self.status)}")
        body = ",\n".join(lines).replace("\n", "\n  ")
        return f"{type(self).__name__}(\n  {body}\n)"


def _describe(value: Any) -> str:
    if isinstance(value, Result):
        return repr(value)
    if eqx.is_array(value) and value.size <= 16 and value.ndim <= 1 and _is_plain(value):
        return np.array2string(np.asarray(value), precision=6, separator=", ")
    return eqx.tree_pformat(value)


def _describe_status(status: Any) -> str:
    if not eqx.is_array(status) or not _is_plain(status):
        return eqx.tree_pformat(status)
    if status.ndim == 0:
        return Status(int(status)).name
    codes, counts = np.unique(np.asarray(status), return_counts=True)
    return ", ".join(f"{n} {Status(code).name}" for code, n in zip(codes, counts, strict=True))


def _is_plain(array: Any) -> bool:
    return not is_traced(array) and not jnp.issubdtype(array.dtype, jax.dtypes.prng_key)
