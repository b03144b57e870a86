"""`minimize` and `trials`: a method set to work on a problem."""

from jaxneuro.optimize import defaults  # noqa: F401
from jaxneuro.optimize.minimize import minimize
from jaxneuro.optimize.runs import Solution, Trials
from jaxneuro.optimize.trials import trials

__all__ = ["Solution", "Trials", "minimize", "trials"]
