"""Bringing the fields of an older file up to the current format."""

from collections.abc import Callable
from typing import Any, TypeAlias

from jaxneuro.storage.schema import FORMAT_VERSION

Fields: TypeAlias = dict[str, Any]

MIGRATIONS: dict[int, dict[str, Callable[[Fields], Fields]]] = {
    2: {},
}
"""For each version and stored name, the fields to add or replace, given the earlier version's."""


def migrated(name: str, fields: Fields, version: int) -> Fields:
    """The current fields of what a file of this `version` holds under a stored `name`."""
    for later in range(version + 1, FORMAT_VERSION + 1):
        if change := MIGRATIONS[later].get(name):
            fields = fields | change(fields)
    return fields
