"""How work is run: precision, compiling, batches, threads, devices and interruption.

Only a package's public entry points import this. The mathematics is a pure function of one run.
"""

from jaxneuro.execution.batches import run_batch
from jaxneuro.execution.compiling import run_compiled
from jaxneuro.execution.device import on_the_host
from jaxneuro.execution.jobs import Job
from jaxneuro.execution.planning import Layout
from jaxneuro.execution.precision import run_in_precision, run_recorded

__all__ = [
    "Job",
    "Layout",
    "on_the_host",
    "run_batch",
    "run_compiled",
    "run_in_precision",
    "run_recorded",
]
