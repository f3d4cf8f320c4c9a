"""Marks the fields of a dataclass that hold numbers, but are not trainable parameters."""

import dataclasses
from typing import Any

# As the metadata of a field. A statistic follows the data, and no optimiser moves it.
SETTING = {"s2sgrad": "setting"}
STATISTIC = {"s2sgrad": "statistic"}


def passed_over(kind: Any, statistics: bool = False) -> frozenset[Any]:
    """Returns the fields to skip: the settings, and the statistics unless those are wanted."""
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    roles = [SETTING] if statistics else [SETTING, STATISTIC]
    return frozenset(each.name for each in fields if each.metadata in roles)
