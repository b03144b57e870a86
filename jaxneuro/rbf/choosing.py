"""The default way to fit."""

from jaxtyping import PRNGKeyArray

from jaxneuro.rbf.kernel_ridge import POSITIVE_KERNELS, KernelRidge
from jaxneuro.rbf.kernels import Kernel
from jaxneuro.rbf.method import FitMethod, Inputs, RowWeights, Targets, Training
from jaxneuro.rbf.network import RBF
from jaxneuro.rbf.projection import Projection
from jaxneuro.rbf.resistance import Resistant

RICHEST = KernelRidge(trend=True, rough=True, additive=True, directions=True)


class Auto(FitMethod):
    """The default: `KernelRidge` with all of its options, resistant to wild targets.

    For a given number of `units`, a normalised network or a kernel that is not positive definite,
    it is `Projection`, resistant too. The network's `choice` says what was chosen.

    Example:
        >>> X = np.random.default_rng(0).uniform(-1, 1, (100, 3))
        >>> "learnt direction" in jn.rbf.fit(X, np.sin(X @ [1, 2, 1]), key=key).choice
        True
    """

    def chosen(self, units: int | None, kernel: Kernel, normalised: bool) -> FitMethod:
        is_process = units is None and kernel in POSITIVE_KERNELS and not normalised
        return Resistant(RICHEST if is_process else Projection())

    def train(
        self,
        net: RBF,
        z: Inputs,
        t: Targets,
        key: PRNGKeyArray,
        progress: bool,
        w: RowWeights = None,
    ) -> Training:
        return self.chosen(net.units, net.kernel, net.normalised).train(net, z, t, key, progress, w)
