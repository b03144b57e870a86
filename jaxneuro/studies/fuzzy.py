"""Liu and Xu (2014): does a perturbation of the stored patterns grow in the output?"""

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from jaxneuro import fuzzy, plot
from jaxneuro.studies.report import Report, Row

GAMMA = 0.01
CLAIM = f"at most {GAMMA}"
# t-norm: (a pattern, and the same perturbed by at most GAMMA)
COUNTEREXAMPLES = {
    "product": ([0, 0], [GAMMA, 0]),
    "godel": ([0.5, 0.5], [0.5, 0.5 - GAMMA]),
    "lukasiewicz": ([0.5, 0.5], [0.5 + GAMMA, 0.5 - GAMMA]),
}


def study(key: PRNGKeyArray) -> Report:
    """Store a photograph and a perturbed copy, and give both memories another picture."""
    noise_key, erosion_key = jax.random.split(key)
    photograph = plot.sample_photograph()
    noise = jax.random.uniform(noise_key, photograph.shape, minval=-GAMMA, maxval=GAMMA)
    stored, copy = (fuzzy.to_patterns(x) for x in (photograph, np.clip(photograph + noise, 0, 1)))
    other = fuzzy.to_patterns(photograph.T)
    eroded = photograph * np.asarray(jax.random.bernoulli(erosion_key, 0.7, photograph.shape))

    rows, (pictures, axes) = [], plot.panels(3, 4, size=(2.8, 2.6))
    changes, (ax,) = plot.panels()
    for tnorm, panels in zip(COUNTEREXAMPLES, axes.reshape(3, 4), strict=True):
        memory, perturbed = fuzzy.store(stored, tnorm), fuzzy.store(copy, tnorm)
        moved = np.abs(memory.recall(other) - perturbed.recall(other)).ravel()
        bound = fuzzy.perturbation_bound(memory, GAMMA)
        share = f"{np.mean(moved > GAMMA + 1e-6):.1%} of pixels exceed the claim"
        rows.append(
            Row(
                f"photograph, {tnorm}", CLAIM, f"{moved.max():.3f}; {share}; true bound {bound:.3g}"
            )
        )
        ax.hist(moved, np.geomspace(1e-4, 1, 50), histtype="step", label=tnorm, log=True)
        recalled = fuzzy.from_patterns(memory.recall(fuzzy.to_patterns(eroded)), photograph.shape)
        plot.recall(photograph, eroded, recalled, ax=panels)[0].set_ylabel(tnorm)
    ax.axvline(GAMMA, color="black", linestyle="--", label="the paper's bound")
    ax.set(
        xscale="log",
        xlabel="change in the output (those under 1e-4 are not shown)",
        ylabel="pixels",
        title=f"After perturbing the stored photograph by {GAMMA}",
    )
    ax.legend(fontsize="small")

    for tnorm, pair in COUNTEREXAMPLES.items():
        memory, perturbed = (fuzzy.store(pattern, tnorm) for pattern in pair)  # type: ignore[arg-type]
        change = fuzzy.output_change(memory, perturbed, [1, 0])
        rows.append(Row(f"counterexample, {tnorm}", CLAIM, f"the output moves by {change:.3f}"))
    remarks = [
        f"Stored values are perturbed by at most {GAMMA}. The photograph is cut into 512",
        "patterns of 128 pixels, and the input is its transpose. Each counterexample stores one",
        "pattern of two values and recalls (1, 0).",
    ]
    return Report("Fuzzy Hopfield memory", rows, remarks, {"recall": pictures, "changes": changes})
