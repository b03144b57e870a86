"""`minimize` and `trials`: a method set to work on a problem."""

from jaxneuro.optimize import defaults  # noqa: F401
from jaxneuro.optimize.minimize import minimize
from jaxneuro.optimize.runs import Solution, Trials
from jaxneuro.optimize.trials import trials
from jaxneuro.optimize.watching import Progress

__all__ = ["Progress", "Solution", "Trials", "minimize", "trials"]
