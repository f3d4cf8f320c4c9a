"""Fields of a dataclass that hold numbers, but no parameters."""

import dataclasses
import functools
from typing import Any

SETTING, STATISTIC = "setting", "statistic"

_KEY = "s2sgrad.role"


def setting(default: Any = dataclasses.MISSING) -> Any:
    return dataclasses.field(default=default, metadata={_KEY: SETTING})


def statistic() -> Any:
    """It follows the data, and no optimiser moves it."""
    return dataclasses.field(metadata={_KEY: STATISTIC})


@functools.cache
def roles(kind: Any) -> dict[Any, str]:
    """By the name of each such field."""
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    return {each.name: each.metadata[_KEY] for each in fields if _KEY in each.metadata}


def passed_over(kind: Any, statistics: bool = False) -> set[Any]:
    """The fields that `tree_map` leaves as they are."""
    return {name for name, role in roles(kind).items() if role == SETTING or not statistics}
