"""Any `Box` as a plain one: a vector between finite bounds, with constraints met by repair."""

import dataclasses
import math
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray, PyTree

from jaxneuro.core.arrays import ArrayLike, as_real, cast, is_real, is_traced
from jaxneuro.core.checks import require_finite, require_positive
from jaxneuro.core.control_flow import times
from jaxneuro.core.numerics import matmul
from jaxneuro.problems.box import Box, Home, is_a_tree, too_fine

INFEASIBLE = 1e30
"""The least value of a point that could not be repaired."""

_FAR = 1e9  # scales, at which a missing bound is put
_REPAIRS = 12


@dataclasses.dataclass(frozen=True)
class Form:
    """A pytree's structure; for each leaf, its shape if it is searched, and else itself."""

    structure: Any
    leaves: tuple

    @classmethod
    def of(cls, tree: PyTree) -> tuple["Form", Array]:
        """The form, and the searched numbers end to end."""
        leaves, structure = jax.tree.flatten(tree)
        is_module = any(
            isinstance(x, eqx.Module)
            for x in jax.tree.leaves(tree, is_leaf=lambda x: isinstance(x, eqx.Module))
        )
        searched = [is_real(x) or (eqx.is_array_like(x) and not is_module) for x in leaves]
        parts = [as_real(x).ravel() for x, own in zip(leaves, searched, strict=True) if own]
        if not parts or any(
            eqx.is_array(x) and not own for x, own in zip(leaves, searched, strict=True)
        ):
            raise ValueError(
                "x0's arrays must hold real numbers: leave others out, by eqx.partition."
            )
        notes = [(own, np.shape(x) if own else x) for x, own in zip(leaves, searched, strict=True)]
        xp: Any = jnp if is_traced(parts) else np
        with jax.numpy_dtype_promotion("standard"):
            return cls(structure, tuple(notes)), xp.concatenate(parts)

    def filled(self, x: Array) -> PyTree:
        """The pytree with these numbers."""
        first, leaves = 0, []
        for is_searched, note in self.leaves:
            size = math.prod(note) if is_searched else 0
            leaves.append(x[first : first + size].reshape(note) if is_searched else note)
            first += size
        return jax.tree.unflatten(self.structure, leaves)


class Objective(eqx.Module):
    """The user's function of a vector, at the nearest point that meets the constraints."""

    box: Box
    scale: Float[Array, " dim"]
    form: Form = eqx.field(static=True)

    def __call__(self, x: Array, key: PRNGKeyArray | None = None) -> Float[Array, ""]:
        x, excess = self.repaired(x)
        if not self.box.limits:
            return self.at(x, key)
        return jnp.where(excess > 0, INFEASIBLE * (1 + jnp.log1p(excess)), self.at(x, key))

    def at(self, x: Array, key: PRNGKeyArray | None = None) -> Float[Array, ""]:
        """The function, with no repair."""
        point = self.form.filled(x)
        return self.box.value(point, key) if self.box.takes_key else self.box.value(point)

    def is_whole(self, x: Array) -> Bool[Array, " dim"]:
        return jnp.broadcast_to(False if self.box.integer is None else self.box.integer, x.shape)

    def limited(self, x: Array) -> tuple[Array, Array, Array]:
        """The constraints' numbers at `x`, and their bounds."""
        parts = [(x[:0],) * 3]
        for measure, *bounds in cast(self.box.limits, x.dtype):
            if not callable(measure) and measure.shape[1] != len(x):
                raise ValueError(f"A has {measure.shape[1]} columns, but x has {len(x)} numbers.")
            with jax.numpy_dtype_promotion("standard"):
                levels = measure(self.form.filled(x)) if callable(measure) else matmul(measure, x)
                levels = jnp.asarray(levels, x.dtype).ravel()
            parts.append((levels, *(jnp.broadcast_to(b, levels.shape) for b in bounds)))  # type: ignore[arg-type]
        return jax.tree.map(lambda *x: jnp.concatenate(x), *parts)

    def repaired(self, x: Array) -> tuple[Array, Float[Array, ""]]:
        """A point near `x`, by Newton's steps of least length; and how far it still misses."""
        lower, upper, scale = cast((self.box.lower, self.box.upper, self.scale), x.dtype)
        if self.box.integer is not None:
            x = jnp.where(
                self.is_whole(x), jnp.clip(jnp.round(x), jnp.ceil(lower), jnp.floor(upper)), x
            )
        if not self.box.limits:
            return x, jnp.zeros((), x.dtype)
        eps = jnp.finfo(x.dtype).eps

        def misses(x: Array) -> tuple[Array, Array, Array]:
            """Those beyond rounding; the step to just inside; and the normals."""
            (levels, low, high), normals = (
                self.limited(x),
                jax.jacrev(lambda x: self.limited(x)[0])(x),
            )
            normals = jnp.nan_to_num(normals, posinf=0, neginf=0)
            rounding = (
                8 * eps * (jnp.abs(levels) + matmul(jnp.abs(normals), jnp.abs(x) + eps * scale))
            )
            margin, slack = (
                jnp.minimum(rounding, (high - low) / 2),
                jnp.maximum(rounding - (high - low), 0),
            )
            beyond = jnp.maximum(jnp.maximum(low - levels, levels - high) - slack, 0)
            return beyond, jnp.clip(levels, low + margin, high - margin) - levels, normals

        def repair(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            x, movable, binds = carry
            beyond, wanted, normals = misses(x)
            # A row that has once been broken is held where it is, unless that leaves no way.
            binds |= beyond > 0
            rows = jnp.where(binds[:, None] & movable[None], normals * scale[None], 0)
            sizes = jnp.linalg.norm(rows, axis=1) + 1e-30
            rows /= sizes[:, None]
            gram = matmul(rows, rows.T) + 30 * eps * jnp.eye(len(rows), dtype=x.dtype)
            pulls = jnp.linalg.solve(gram, jnp.where(sizes > 1e-20, wanted / sizes, 0))
            step = jnp.where(beyond.any(), jnp.nan_to_num(scale * matmul(pulls, rows)), 0)
            moved = jnp.clip(x + step, lower, upper)
            return moved, movable & (moved == x + step), binds & (binds.sum() <= movable.sum())

        x = times(_REPAIRS, repair, (x, ~self.is_whole(x), misses(x)[0] > 0))[0]
        return x, jnp.nan_to_num(misses(x)[0].sum(), nan=1e30)


def unfolded(
    box: Box, x0: PyTree, scale: ArrayLike | None, is_noisy: bool = False
) -> tuple[Box, Objective]:
    """The plain box to search, and the way from its points to the user's."""
    if x0 is None and not box.is_bounded:
        box.require_plain()
    if x0 is None and scale is not None:
        raise ValueError("scale is a distance from x0: pass x0 too.")
    form, start = Form.of(box.lower if x0 is None else x0 if is_a_tree(x0) else as_real(x0))
    xp: Any = jnp if is_traced((start, box.lower, box.upper, scale)) else np
    if is_a_tree(scale):
        scale = Form.of(scale)[1]
    sizes = {np.size(x) for x in (box.lower, box.integer, scale)} - {1, len(start)}  # type: ignore[arg-type]
    if sizes:
        raise ValueError(
            f"x0 has {len(start)} numbers, but the bounds, integer or scale have {sizes.pop()}."
        )
    dtype = box.lower.dtype if box.is_bounded or not is_traced(start) else start.dtype
    dtype = jax.dtypes.canonicalize_dtype(dtype) if xp is jnp else dtype
    start, lower, upper = (
        xp.broadcast_to(x, start.shape).astype(dtype) for x in (start, box.lower, box.upper)
    )
    require_finite("x0", start)
    if xp is np and np.any((start < lower) | (start > upper)):
        raise ValueError("x0 lies outside the bounds: move it inside, as with np.clip.")
    is_open, size = ~xp.isfinite(upper - lower), xp.sqrt(xp.mean(start**2))
    if scale is None:
        scale = xp.where(is_open, xp.where(size > 0, size / 2, 1), (upper - lower) / 10)
    else:
        require_positive("scale", scale)
    spread = xp.broadcast_to(xp.ravel(as_real(scale)), start.shape).astype(dtype)
    if xp is jnp:
        start, spread = jax.lax.stop_gradient((start, spread))
    objective = Objective(box, spread, form)
    is_noisy |= box.takes_key
    if x0 is None and box.integer is None and not box.limits and not is_noisy:
        return box, objective
    is_whole = np.broadcast_to(False if box.integer is None else box.integer, start.shape)
    if xp is np and np.any(is_whole & (np.ceil(lower) > np.floor(upper))):
        raise ValueError("A whole-number coordinate has none between its bounds: widen them.")
    far = _FAR * xp.maximum(spread, xp.abs(start))
    lower = xp.where(is_whole, xp.ceil(lower) - 0.499, lower)
    upper = xp.where(is_whole, xp.floor(upper) + 0.499, upper)
    lower, upper = xp.where(lower > -np.inf, lower, -far), xp.where(upper < np.inf, upper, far)
    least = xp.asarray(is_whole * min(0.25, 0.1 + 0.6 / max(is_whole.sum(), 1) ** 0.5), dtype)
    is_smooth = box.integer is None and not box.limits and not is_noisy
    home = Home(
        None if x0 is None else start,
        xp.maximum(spread, 2 * least),
        is_open,
        least,
        is_noisy,
        is_smooth,
    )
    lost = box.lost_in_float32 or (xp is np and too_fine(start - 5 * spread, start + 5 * spread))
    parts = {"integer": None, "limits": (), "home": home, "lost_in_float32": lost}
    return box.changed(fn=objective, lower=lower, upper=upper, **parts), objective
