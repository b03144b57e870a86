"""Chaotic flows from the literature, each with a start: Sprott's (1994) simple ones, and others."""

import jax.numpy as jnp

NEAR = (0.05, 0.05, 0.05)
FLOWS = {
    "Lorenz": (lambda x, y, z: (10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z), (1, 1, 1)),
    "Rössler": (lambda x, y, z: (-y - z, x + 0.2 * y, 0.2 + z * (x - 5.7)), (1, 1, 1)),
    "Chen": (lambda x, y, z: (35 * (y - x), 28 * y - x * (7 + z), x * y - 3 * z), (-10, 0, 37)),
    "Rucklidge": (lambda x, y, z: (6.7 * y - 2 * x - y * z, x, y * y - z), (1, 0, 4.5)),
    "Chua": (
        lambda x, y, z: (9 * (y - 2 * x / 7 + 3 * jnp.clip(x, -1, 1) / 7), x - y + z, -100 * y / 7),
        (0, 0, 0.6),
    ),
    "Thomas": (
        lambda x, y, z: (jnp.sin(y) - 0.18 * x, jnp.sin(z) - 0.18 * y, jnp.sin(x) - 0.18 * z),
        (0.1, 0, 0),
    ),
    "hyperchaotic Rössler": (
        lambda x, y, z, w: (-y - z, x + 0.25 * y + w, 3 + x * z, 0.05 * w - 0.5 * z),
        (-10, -6, 0, 10),
    ),
    "Lorenz-96, 5 sites": (
        lambda *x: tuple((x[(i + 1) % 5] - x[i - 2]) * x[i - 1] - x[i] + 8 for i in range(5)),
        (8.1, 8, 8, 8, 8),
    ),
    "Sprott B": (lambda x, y, z: (y * z, x - y, 1 - x * y), NEAR),
    "Sprott C": (lambda x, y, z: (y * z, x - y, 1 - x * x), NEAR),
    "Sprott F": (lambda x, y, z: (y + z, 0.5 * y - x, x * x - z), NEAR),
    "Sprott G": (lambda x, y, z: (0.4 * x + z, x * z - y, y - x), NEAR),
    "Sprott H": (lambda x, y, z: (z * z - y, x + 0.5 * y, x - z), NEAR),
    "Sprott I": (lambda x, y, z: (-0.2 * y, x + z, x + y * y - z), NEAR),
    "Sprott J": (lambda x, y, z: (2 * z, z - 2 * y, y + y * y - x), NEAR),
    "Sprott K": (lambda x, y, z: (x * y - z, x - y, x + 0.3 * z), NEAR),
    "Sprott M": (lambda x, y, z: (-z, -x * x - y, 1.7 + 1.7 * x + y), NEAR),
    "Sprott N": (lambda x, y, z: (-2 * y, x + z * z, 1 + y - 2 * z), NEAR),
    "Sprott O": (lambda x, y, z: (y, x - z, x + x * z + 2.7 * y), NEAR),
    "Sprott P": (lambda x, y, z: (2.7 * y + z, y * y - x, x + y), NEAR),
    "Sprott Q": (lambda x, y, z: (-z, x - y, 3.1 * x + y * y + 0.5 * z), NEAR),
    "Sprott S": (lambda x, y, z: (-x - 4 * y, x + z * z, 1 + x), NEAR),
}
