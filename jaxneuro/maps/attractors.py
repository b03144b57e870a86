"""What an orbit settles on."""

import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import PRNGKeyArray

from jaxneuro.core.arrays import ArrayLike
from jaxneuro.core.checks import require_count
from jaxneuro.core.rounding import blurred_by_float32
from jaxneuro.execution import run_compiled, run_in_precision
from jaxneuro.maps.adapters import MapLike, started
from jaxneuro.maps.verdicts import Attractor, settled, usual_burn_in


def attractor_period(
    map: MapLike,
    x0: ArrayLike,
    *,
    max_period: int = 64,
    burn_in: int | None = None,
    key: PRNGKeyArray | None = None,
    dtype: DTypeLike = jnp.float64,
) -> Attractor:
    """The period that the orbit of `x0` settles on, or whether it is chaotic or escapes.

    Args:
        map: The map.
        x0: The starting point.
        max_period: The longest period to look for.
        burn_in: Steps before the first verdict; by default 10,000, or 1,000 for a flow's map.
            An orbit that is not on a cycle by then is
            watched for twenty times as long (above 10,000, for 200,000 steps or twice as long),
            and again, up to ten times, while it is undecided. A torus takes three watches.
        key: For a map whose step is random.
        dtype: The precision of the computation; the result has the caller's.

    Returns:
        An `Attractor`. Raise `burn_in` for one that is `UNDECIDED`.

    Example:
        >>> from jaxneuro.maps import Logistic
        >>> int(attractor_period(Logistic(r=3.83), 0.3).period)
        3
    """
    map, x0 = started(map, x0, key)
    burn_in = usual_burn_in(map) if burn_in is None else burn_in
    counts = require_count("max_period", max_period, 1), require_count("burn_in", burn_in, 2)

    def blurred(found: Attractor) -> bool:
        return blurred_by_float32(np.stack([x0, np.asarray(found.state)]))

    arguments = settled, map, x0, *counts
    return run_in_precision(run_compiled, *arguments, dtype=dtype, like=x0, blurred=blurred)
