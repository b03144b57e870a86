"""The one place that asks what kind a problem is."""

from collections.abc import Mapping
from typing import Any, TypeGuard


def by_kind[Choice](
    problem: object, choices: Mapping[Any, Choice], user: object, remedy: str
) -> Choice:
    """The choice for the first kind that the problem is of. `user` is named in a refusal."""
    for kind, choice in choices.items():
        if isinstance(problem, kind):
            return choice
    name = user if isinstance(user, str) else type(user).__name__
    needed = " or ".join(
        f"{'an' if kind.__name__[0] in 'AEIOU' else 'a'} {kind.__name__}" for kind in choices
    )
    raise ValueError(f"{name} needs {needed}, not a {type(problem).__name__}: {remedy}.")


def is_of_kind[Kind](problem: object, kind: type[Kind]) -> TypeGuard[Kind]:
    """Whether the problem is of this kind."""
    return isinstance(problem, kind)
