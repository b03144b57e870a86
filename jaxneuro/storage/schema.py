"""The file format's own names for the classes that it holds, and for their fields.

Stored names never change. A class or an attribute that is renamed is only looked up differently
here. A field that is added takes a new `FORMAT_VERSION`, a migration and a fixture.
"""

from typing import Any, NamedTuple

from jaxneuro import control, flows, fuzzy, hopfield, maps, optimize, rbf, series, swarm
from jaxneuro.control import controller, identification
from jaxneuro.core.driver import Run
from jaxneuro.core.events import Crossings
from jaxneuro.execution.sweep import Sweep
from jaxneuro.flows.integration import Integrator
from jaxneuro.fuzzy import tnorms
from jaxneuro.hopfield import adaptive, mean_field, momentum, transient_chaos
from jaxneuro.maps import adapters
from jaxneuro.rbf import scaling, structure
from jaxneuro.series import laws
from jaxneuro.swarm import cma, hybrid, pso, quasi_newton, sacpso

FORMAT_VERSION = 3


class Kind(NamedTuple):
    """A class that can be stored, and the attribute behind each stored field."""

    cls: Any
    attributes: dict[str, str]


def kind(cls: type, fields: str = "", /, **renamed: str) -> Kind:
    """`fields` are stored under their attributes' names; the others are `stored="attribute"`."""
    return Kind(cls, {name: name for name in fields.split()} | renamed)


_CONTROLLER = "map parameter target max_perturbation units moduli"
_OGY = f"{_CONTROLLER} gains radii"
_ORBIT = "status points multipliers eigenvectors residual"
_PSO = "particles w c1 c2 w_end c1_end c2_end max_velocity topology"
_TRAINING = "status net losses validation_losses wild"

KINDS: dict[str, Kind] = {
    "control.Affine": kind(identification.Affine, "point slope effect push parameter"),
    "control.ClosedLoop": kind(control.ClosedLoop, "map controller"),
    "control.Custom": kind(controller.Custom, f"{_CONTROLLER} fn"),
    "control.Imitation": kind(control.Imitation, f"{_OGY} nets whitening at_target"),
    "control.Learnt": kind(control.Learnt, f"{_OGY} net box"),
    "control.LocalModel": kind(
        control.LocalModel, "status point jacobian effect curvature residual"
    ),
    "control.OGY": kind(control.OGY, _OGY),
    "control.Observing": kind(control.Observing, f"{_CONTROLLER} inner delay"),
    "control.Pyragas": kind(control.Pyragas, f"{_CONTROLLER} gain period coordinate"),
    "control.RecordedMap": kind(
        control.RecordedMap, "net recording mean spread dither error push parameter"
    ),
    "control.Simulation": kind(
        control.Simulation,
        "status states perturbations state capture_time effort held losses observations",
    ),
    "control.Targeting": kind(control.Targeting, f"{_OGY} kicks horizon"),
    "control.Tracking": kind(
        control.Tracking, f"{_CONTROLLER} inner rate jacobians effects responses"
    ),
    "core.Crossings": kind(Crossings, "before after step_number fraction found"),
    "core.Run": kind(Run, "status state trace steps crossings"),
    "core.Sweep": kind(Sweep, "status values dims coords"),
    "flows.Duffing": kind(flows.Duffing, "delta alpha beta gamma omega"),
    "flows.Flow": kind(flows.Flow, "fn values"),
    "flows.Hopfield": kind(flows.Hopfield, "weights bias tau activation"),
    "flows.Integrator": kind(Integrator, "tolerance max_steps solver"),
    "flows.Lorenz": kind(flows.Lorenz, "sigma rho beta"),
    "flows.Maxima": kind(flows.Maxima, "flow integrator coordinate"),
    "flows.Rossler": kind(flows.Rossler, "a b c"),
    "flows.Sampled": kind(flows.Sampled, "flow integrator dt start"),
    "flows.Section": kind(flows.Section, "flow integrator coordinate level direction"),
    "fuzzy.Custom": kind(fuzzy.Custom, "fn residuum"),
    "fuzzy.Godel": kind(fuzzy.Godel),
    "fuzzy.Hamacher": kind(fuzzy.Hamacher, "p"),
    "fuzzy.Lukasiewicz": kind(fuzzy.Lukasiewicz),
    "fuzzy.Memory": kind(fuzzy.Memory, "weights threshold tnorm dual shape"),
    "fuzzy.Product": kind(fuzzy.Product),
    "fuzzy.Projection": kind(fuzzy.Projection, "patterns tnorm dual mask shape"),
    "fuzzy.Settled": kind(fuzzy.Settled, "status state steps"),
    "fuzzy.Zadeh": kind(tnorms.Zadeh),
    "hopfield.Adaptive": kind(hopfield.Adaptive, "activation"),
    "hopfield.Binary": kind(hopfield.Binary, "shape weights beta"),
    "hopfield.Bits": kind(mean_field.Bits, "u time"),
    "hopfield.Dense": kind(hopfield.Dense, "shape patterns beta"),
    "hopfield.Edges": kind(mean_field.Edges, "u v prices time jitter"),
    "hopfield.Euler": kind(hopfield.Euler, "activation dt spread"),
    "hopfield.Fourier": kind(hopfield.Fourier, "mu0 mu1 mu2 alpha1 alpha2"),
    "hopfield.Inhibited": kind(transient_chaos.Inhibited, "y z"),
    "hopfield.MeanField": kind(hopfield.MeanField, "hot cold activation"),
    "hopfield.Momentum": kind(hopfield.Momentum, "activation dt coupling"),
    "hopfield.Motion": kind(momentum.Motion, "x y time steepness"),
    "hopfield.Sigmoid": kind(hopfield.Sigmoid, "mu0"),
    "hopfield.Striding": kind(adaptive.Striding, "u stride heading"),
    "hopfield.TransientChaos": kind(hopfield.TransientChaos, "activation k gain bias z0 beta"),
    "hopfield.Tuned": kind(hopfield.Tuned, "status method losses"),
    "maps.Alignment": kind(maps.Alignment, "status sali gali"),
    "maps.Attractor": kind(maps.Attractor, "status period motion exponent state steps"),
    "maps.BasinEntropy": kind(maps.BasinEntropy, "status value boundary"),
    "maps.Basins": kind(maps.Basins, "status x y labels attractors periods"),
    "maps.Bifurcation": kind(maps.Bifurcation, "status value kind orbit"),
    "maps.Cascade": kind(maps.Cascade, "status values"),
    "maps.Cat": kind(maps.Cat),
    "maps.Circle": kind(maps.Circle, "omega K"),
    "maps.Clocked": kind(adapters.Clocked, "map key step_number"),
    "maps.CovariantVectors": kind(maps.CovariantVectors, "status vectors points"),
    "maps.Diagram": kind(maps.Diagram, "status parameter values points"),
    "maps.Escape": kind(maps.Escape, "status time state"),
    "maps.FiniteTimeExponents": kind(maps.FiniteTimeExponents, "status exponents points"),
    "maps.Henon": kind(maps.Henon, "a b"),
    "maps.Ikeda": kind(maps.Ikeda, "u"),
    "maps.Logistic": kind(maps.Logistic, "r"),
    "maps.Lozi": kind(maps.Lozi, "a b"),
    "maps.Manifolds": kind(maps.Manifolds, "status stable unstable saddle bounds"),
    "maps.Map": kind(maps.Map, "fn values"),
    "maps.OGYHenon": kind(maps.OGYHenon, "a b"),
    "maps.Orbit": kind(maps.Orbit, _ORBIT),
    "maps.Orbits": kind(maps.Orbits, f"{_ORBIT} exhausted"),
    "maps.Rotation": kind(maps.Rotation, "status value error"),
    "maps.Spectrum": kind(maps.Spectrum, "status exponents error state"),
    "maps.Standard": kind(maps.Standard, "K"),
    "maps.Tinkerbell": kind(maps.Tinkerbell, "a b c d"),
    "optimize.Solution": kind(
        optimize.Solution, "status x value unpolished repaired history steps evaluations"
    ),
    "optimize.Trials": kind(
        optimize.Trials, "status x value valid state history steps evaluations"
    ),
    "rbf.Auto": kind(rbf.Auto),
    "rbf.DelayMap": kind(rbf.DelayMap, "net delay horizon"),
    "rbf.Gradient": kind(
        rbf.Gradient, "optimizer learning_rate steps batch_size validation patience"
    ),
    "rbf.KernelRidge": kind(rbf.KernelRidge, "trend rough additive directions"),
    "rbf.LMS": kind(rbf.LMS, "rate epochs normalised neighbours shuffle"),
    "rbf.LeastSquares": kind(rbf.LeastSquares, "penalty criterion overlap neighbours"),
    "rbf.Part": kind(structure.Part, "share sharpness is_rough axis"),
    "rbf.Posterior": kind(
        rbf.Posterior, f"{_TRAINING} residuals deviations variance noise trend explained unresolved"
    ),
    "rbf.Projection": kind(rbf.Projection, "learning_rate steps"),
    "rbf.RBF": kind(
        rbf.RBF,
        "centres widths scales weights bias inputs outputs kernel normalised columns embedding "
        "trend structure remainder",
    ),
    "rbf.Resistant": kind(rbf.Resistant, "method"),
    "rbf.Standardiser": kind(scaling.Standardiser, "mean spread remainder"),
    "rbf.Structure": kind(rbf.Structure, "own directions parts"),
    "rbf.Swarm": kind(rbf.Swarm, "method steps fitness weights refine"),
    "rbf.Training": kind(rbf.Training, _TRAINING),
    "series.Calendar": kind(laws.Calendar, "trend season"),
    "series.CorrelationDimension": kind(
        series.CorrelationDimension, "status value error scaling_range dimensions radii sums"
    ),
    "series.Embedding": kind(
        series.Embedding, "status delay dimension delays information false_neighbours"
    ),
    "series.Exponent": kind(series.Exponent, "status value error estimates times divergence rate"),
    "series.Forecast": kind(series.Forecast, "status mean lower upper"),
    "series.Forecaster": kind(
        series.Forecaster, "law state time shocks drift key shape logarithmic is_forced"
    ),
    "series.Linear": kind(laws.Linear, "coefficients calendar"),
    "series.Nonlinear": kind(laws.Nonlinear, "model calendar spread bounds"),
    "series.SurrogateTest": kind(series.SurrogateTest, "status error surrogate_errors"),
    "swarm.CMA": kind(swarm.CMA, "particles sigma"),
    "swarm.Cloud": kind(cma.Cloud, "mean sigma root sigma_path shape_path rounds record idle"),
    "swarm.Descent": kind(
        quasi_newton.Descent,
        "x value units inverse slope step probes phase cursor stalls ended points zoom",
    ),
    "swarm.Flock": kind(sacpso.Population, "particles values spread stagnant phase proposal"),
    "swarm.Generation": kind(cma.Generation, "cloud draws values told restarts"),
    "swarm.Hybrid": kind(swarm.Hybrid),
    "swarm.PSO": kind(swarm.PSO, _PSO),
    "swarm.Particles": kind(pso.Particles, "x velocity best best_value"),
    "swarm.Proposal": kind(sacpso.Proposal, "points velocities owners"),
    "swarm.Restarts": kind(
        cma.Restarts, "spread least is_open is_noisy noise large lead is_small agreed best"
    ),
    "swarm.SACPSO": kind(
        swarm.SACPSO, f"{_PSO} alpha stagnation tie schedules chaos mutation crossover"
    ),
    "swarm.SwarmState": kind(swarm.SwarmState, "x value lower upper round rounds key memory"),
    "swarm.Turns": kind(hybrid.Turns, "descent generation stage idle record"),
}
