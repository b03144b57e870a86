"""Bringing the fields of an older file up to the current format."""

from collections.abc import Callable

from jaxtyping import PyTree

from jaxneuro.storage.schema import FORMAT_VERSION
from jaxneuro.swarm.cma import Generation, Restarts
from jaxneuro.swarm.mirrors import anchor

type Fields = dict[str, PyTree]

_CONTROLLERS = "Custom", "Imitation", "Learnt", "OGY", "Pyragas", "Targeting"


def _anchor_the_cloud(state: Fields) -> Fields:
    """Format 1 measured a CMA cloud's mean from the box's lower corner."""
    memory = state["memory"]
    if not isinstance(memory, Generation):
        return {}
    mean = memory.cloud.mean - anchor(state["lower"], state["upper"])
    return {"memory": memory._replace(cloud=memory.cloud._replace(mean=mean))}


def _with_restarts(generation: Fields) -> Fields:
    cloud = generation["cloud"]
    return {"restarts": Restarts.usual(cloud.mean)._replace(large=cloud.rounds)}


def _uncounted(result: Fields) -> Fields:
    return {"steps": None, "evaluations": None}


MIGRATIONS: dict[int, dict[str, Callable[[Fields], Fields]]] = {
    2: {
        **{f"control.{name}": lambda old: {"units": None, "moduli": None} for name in _CONTROLLERS},
        "core.Run": lambda old: {"crossings": None},
        "optimize.Solution": _uncounted,
        "optimize.Trials": _uncounted,
        "rbf.DelayMap": lambda old: {"horizon": None},
        "rbf.RBF": lambda old: {"columns": None, "embedding": None},
        "rbf.Standardiser": lambda old: {"remainder": None},
        "swarm.SwarmState": _anchor_the_cloud,
    },
    3: {
        "maps.Attractor": lambda old: {"steps": None},
        "rbf.RBF": lambda old: {"trend": None, "structure": None, "remainder": None},
        "rbf.Training": lambda old: {"wild": None},
        "control.Simulation": lambda old: {"observations": None},
        "swarm.Generation": _with_restarts,
    },
}
"""For each version and stored name, the fields to add or replace, given the earlier version's."""


def migrated(name: str, fields: Fields, version: int) -> Fields:
    """The current fields of what a file of this `version` holds under a stored `name`."""
    for later in range(version + 1, FORMAT_VERSION + 1):
        if change := MIGRATIONS[later].get(name):
            fields = fields | change(fields)
    return fields
