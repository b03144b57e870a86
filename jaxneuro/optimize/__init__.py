"""`minimize` and `trials`: a method set to work on a problem."""

from jaxneuro.optimize.minimize import Solution, minimize
from jaxneuro.optimize.trials import Trials, trials

__all__ = ["Solution", "Trials", "minimize", "trials"]
