"""The stable and unstable manifolds of a saddle in the plane."""

import dataclasses
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxneuro.core.arrays import ArrayLike, as_real
from jaxneuro.core.checks import require_count, require_positive, require_scalars
from jaxneuro.core.control_flow import scan, times
from jaxneuro.core.result import Result, Status, status_where
from jaxneuro.core.rounding import blurred_by_float32
from jaxneuro.core.tracing import require_plain_call
from jaxneuro.execution import run_compiled, run_in_precision
from jaxneuro.maps.adapters import MapLike, as_model
from jaxneuro.maps.cycles import Orbit, as_guess, confirmed, require_periodic
from jaxneuro.maps.map import DiscreteMap
from jaxneuro.maps.seams import Moduli, apart, circles

_BLOCK, _NEWTON_STEPS = 128, 8
_SEED = 1e-7  # of the length; the manifold is straight so near the saddle
_SPARE = 8  # lengths to which a piece is kept, since its image may be shorter
_SHARPEST = 0.1  # radians between two segments
_MOST_IMAGES, _MOST_REFINEMENTS, _MOST_POINTS = 2000, 40, 2_000_000


class Manifolds(Result):
    """The outcome of `manifolds`. It is not `ok` if a branch broke off before its length.

    Attributes:
        stable: The branches, two for each point of the saddle, as rows from the saddle outwards.
            A row of NaN marks where one jumps across a seam.
        unstable: Likewise.
        saddle: The orbit.
        bounds: The box that was asked for, or `None`.
    """

    stable: list[Float[Array, "points 2"]]
    unstable: list[Float[Array, "points 2"]]
    saddle: Orbit
    bounds: Float[Array, "2 2"] | None


def manifolds(
    map: MapLike,
    saddle: Orbit | ArrayLike,
    length: float = 10.0,
    *,
    points: int = 5000,
    bounds: Sequence[ArrayLike] | None = None,
) -> Manifolds:
    """The curves along which orbits of a 2-D map reach a saddle, and leave it.

    A short piece of each eigenvector is mapped again and again, and given more points wherever
    its image is sparse or bends. The inverse map comes from Newton's method.

    Args:
        map: The map. For the stable manifold it must be invertible.
        saddle: A fixed point, the points of an orbit, or an `Orbit`; three digits are enough.
        length: How far to follow each branch, unless it ends on an attractor or escapes.
        points: The fewest points to that length.
        bounds: The `(lower, upper)` corners of a box. Only the length within it counts, and
            outside it the points thin out.

    Returns:
        `Manifolds`, with the `stable` and `unstable` branches.

    Example:
        >>> found = jn.maps.manifolds(jn.maps.Henon(), [0.631, 0.189], length=1)
        >>> len(found.unstable), bool(found.ok)
        (2, True)
    """
    require_plain_call("manifolds", "their size depends on the map")
    map = as_model(map)
    guess, _ = as_guess(map, saddle, None)
    if guess.shape[1] != 2:
        raise ValueError(f"manifolds needs a map of 2 coordinates, not {guess.shape[1]}.")
    require_scalars(length=length)
    require_positive("length", length)
    box = None if bounds is None else np.stack([np.broadcast_to(as_real(x), 2) for x in bounds])
    if box is not None and not (len(box) == 2 and np.all(box[0] < box[1])):
        raise ValueError("bounds must be (lower, upper), with lower below upper.")
    settings = float(length), float(length) / require_count("points", points, 10), box

    def blurred(found: Manifolds) -> bool:
        return blurred_by_float32(np.asarray(found.unstable[0])[[0, -1]])

    return run_in_precision(_manifolds, map, guess, *settings, like=guess, blurred=blurred)


def _manifolds(
    map: DiscreteMap, guess: Array, length: float, spacing: float, box: Array
) -> Manifolds:
    orbit = jax.device_get(require_periodic("saddle", confirmed(map, guess, len(guess))))
    if orbit.kind != "saddle":
        raise ValueError(f"saddle is a {orbit.kind}, and has no such manifolds: pick a saddle.")
    moduli, box = jax.device_get(
        (None if map.costly_step else run_compiled(circles, map, guess[0]), box)
    )
    sides, whole = [], True
    for backwards in True, False:
        grower = _Grower(map, moduli, backwards, length, spacing, box)  # type: ignore[arg-type]
        branches, complete = grower.branches(orbit)
        sides.append([jnp.asarray(grower.broken_at_seams(branch)) for branch in branches])
        whole &= complete
    status = status_where(jnp.asarray(whole), Status.UNCONVERGED)
    return Manifolds(sides[0], sides[1], orbit, box, status=status)


@dataclasses.dataclass
class _Grower:
    map: DiscreteMap
    moduli: Moduli
    backwards: bool
    length: float
    spacing: float
    box: np.ndarray | None

    def branches(self, orbit: Orbit) -> tuple[list[np.ndarray], bool]:
        """Those of one manifold, and whether none broke off."""
        which, period = int(self.backwards), orbit.period
        multiplier = orbit.multipliers[which].real ** (-1 if self.backwards else 1)
        direction, flips = np.asarray(orbit.eigenvectors[:, which].real), multiplier < 0
        count, growth = period * (1 + flips), abs(multiplier) ** (1 + flips)
        if not growth < 1e9:  # rounding would swamp the first piece
            return [], False
        offsets = _SEED * self.length * growth ** (np.linspace(-1, 0, 9)[:, None]) * direction
        grown = [self.grown(orbit, sign * offsets, count) for sign in (1, -1)[: 2 - flips]]  # type: ignore[arg-type]
        return [branch for some, _ in grown for branch in some], all(ok for _, ok in grown)

    def grown(self, orbit: Orbit, offsets: np.ndarray, count: int) -> tuple[list[np.ndarray], bool]:
        """The branches that the images of one piece fill in turn."""
        roots = [orbit.points[(-i if self.backwards else i) % orbit.period] for i in range(count)]
        branches = [[np.asarray(root)[None]] for root in roots]
        piece, lengths, idle = np.asarray(orbit.points[0]) + offsets, np.zeros(count), 0
        cut = 0  # the first piece that lost its end; each branch can take one more
        for number in range(_MOST_IMAGES):
            own = number % count
            steps = self.distances(piece) * self.is_inside(piece)[1:]
            travelled = lengths[own] + np.cumsum(steps)
            kept = 1 + np.count_nonzero(travelled - steps < self.length)
            branches[own].append(piece[int(number >= count) : kept])
            idle = idle + 1 if steps.sum() < 1e-12 * self.length else 0
            lengths[own], gone = travelled[-1], np.abs(piece).max(axis=1) > 1e9 * self.length
            if lengths.min() >= self.length or idle > 2 * count + 8 or gone.all():
                return list(map(np.concatenate, branches)), True
            cut = cut or (number if steps.sum() > _SPARE * self.length else 0)
            if np.isnan(piece).any() or len(piece) > _MOST_POINTS or 0 < cut <= number + 1 - count:
                break
            last = branches[(own + 1) % count][-1][-1]
            piece = self.image(
                piece[~gone], last if lengths[(own + 1) % count] < self.length else None
            )
        return list(map(np.concatenate, branches)), False

    def image(self, piece: np.ndarray, first: np.ndarray | None) -> np.ndarray:
        """The next piece. Points are added on the cubic through their neighbours in this one."""
        guesses = np.full_like(piece, np.nan)
        guesses[0] = piece[0] if first is None else first
        image = self.mapped(piece, guesses)
        for _ in range(_MOST_REFINEMENTS):
            travelled = np.cumsum(self.distances(image) * self.is_inside(image)[1:])
            kept = max(2 + np.count_nonzero(~(travelled > _SPARE * self.length)), 3)
            piece, image = piece[:kept], image[:kept]
            coarse = np.flatnonzero(
                self.is_coarse(image) & (self.distances(piece) > 1e-12 * self.length)
            )
            if not len(coarse) or len(piece) > _MOST_POINTS:
                break
            middles = self.middles(piece, coarse)
            images = self.mapped(middles, self.middles(image, coarse))
            piece, image = (
                np.insert(*x, axis=0)
                for x in [(piece, coarse + 1, middles), (image, coarse + 1, images)]
            )
        return image

    def mapped(self, points: np.ndarray, guesses: np.ndarray) -> np.ndarray:
        blocks = -(-len(points) // _BLOCK)
        both = np.stack([points, guesses], axis=1)
        both = np.pad(both, [(0, blocks * _BLOCK - len(points)), (0, 0), (0, 0)], "edge")
        found = [guesses[:1]]
        for block in np.split(both, blocks):
            arguments = self.map, self.moduli, block, found[-1][-1], self.backwards
            found.append(np.asarray(run_compiled(_mapped, *arguments)))
        return np.concatenate(found[1:])[: len(points)]

    def segments(self, piece: np.ndarray) -> np.ndarray:
        segments = np.diff(piece, axis=0)
        if self.moduli is None:
            return segments
        return segments - self.moduli * np.round(
            segments / np.where(self.moduli > 0, self.moduli, np.inf)
        )

    def distances(self, piece: np.ndarray) -> np.ndarray:
        return np.linalg.norm(self.segments(piece), axis=1)

    def outside(self, piece: np.ndarray) -> np.ndarray:
        if self.box is None:
            return np.zeros(len(piece))
        return np.linalg.norm(piece - np.clip(piece, *self.box), axis=1)

    def is_inside(self, piece: np.ndarray) -> np.ndarray:
        return self.outside(piece) == 0

    def is_coarse(self, piece: np.ndarray) -> np.ndarray:
        segments, outside = self.segments(piece), self.outside(piece)
        lengths = np.linalg.norm(segments, axis=1)
        allowed = self.spacing + 0.1 * np.minimum(outside[1:], outside[:-1])
        turns = np.pad(np.abs(np.diff(np.unwrap(np.arctan2(*segments.T)))), 1)
        bends = np.maximum(turns[1:], turns[:-1]) > _SHARPEST
        return (lengths > allowed) | (bends & (lengths > allowed / 1000))

    def middles(self, piece: np.ndarray, which: np.ndarray) -> np.ndarray:
        segments = self.segments(piece)
        lengths = np.linalg.norm(segments, axis=1, keepdims=True) + 1e-300
        bends = 2 * np.diff(segments / lengths, axis=0) / (lengths[1:] + lengths[:-1])
        bends = np.pad(bends, [(1, 1), (0, 0)], "edge")
        return (piece[:-1] + segments / 2 - lengths**2 * (bends[1:] + bends[:-1]) / 16)[which]

    def broken_at_seams(self, branch: np.ndarray) -> np.ndarray:
        jumps = np.linalg.norm(np.diff(branch, axis=0) - self.segments(branch), axis=1)
        return np.insert(branch, np.flatnonzero(jumps > self.spacing) + 1, np.nan, axis=0)


def _mapped(
    map: DiscreteMap, moduli: Moduli, block: Array, last: Array, backwards: bool
) -> Float[Array, "points 2"]:
    """Each point's image or preimage. Without a guess, Newton's method starts at the last one."""
    if not backwards:
        return jax.vmap(map.step)(block[:, 0])

    def preimage(last: Array, row: Array) -> tuple[Array, Array]:
        target, guess = row

        def newton(carry: tuple[Array, Array]) -> tuple[Array, Array]:
            x = carry[0]
            (a, b), (c, d) = map.jacobian(x)
            u, v = apart(map, moduli, target, map.step(x))
            change = jnp.stack([d * u - b * v, a * v - c * u]) / (a * d - b * c)
            return x + change, change

        start = jnp.where(jnp.isnan(guess), last, guess)
        x, change = times(_NEWTON_STEPS, newton, (start, start))
        x = jnp.where(jnp.abs(change).max() <= 1e-7 * jnp.abs(x).max() + 1e-12, x, jnp.nan)
        return x, x

    found = scan(preimage, last, block)[1]
    return found if moduli is None else _into_range(map, moduli, found)


def _into_range(map: DiscreteMap, moduli: Array, points: Array) -> Array:
    """Points wrapped as the map wraps its images: from 0, or from half a turn before it."""
    lengths = jnp.where(moduli > 0, moduli, 1)[None]
    shares = np.linspace(0, 1, 16, endpoint=False)[:, None] * [1, 7]
    images = jax.vmap(map.step)(points[:1] + moduli[None] * shares)
    low = jnp.where(images.min(axis=0, keepdims=True) < 0, -lengths / 2, 0)
    return jnp.where(moduli[None] > 0, low + (points - low) % lengths, points)
