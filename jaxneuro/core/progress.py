"""A progress bar that compiled code can drive."""

import jax
from jaxtyping import Array, Int
from tqdm import tqdm


class ProgressBar:
    """Opens at the first report and closes at the last, so compiled code can run it again."""

    def __init__(self, total: int, unit: str) -> None:
        self._total, self._unit = total, unit
        self._bar: tqdm | None = None

    def report(self, finished: Int[Array, ""]) -> None:
        """Report from traced code. An unbatched count calls back once, even under `vmap`."""
        jax.debug.callback(self._show, finished)

    def _show(self, finished: Int[Array, ""]) -> None:
        if self._bar is None:
            self._bar = tqdm(total=self._total, unit=self._unit)
        self._bar.update(min(int(finished), self._total) - self._bar.n)
        if self._bar.n == self._total:
            self._bar.close()
            self._bar = None
