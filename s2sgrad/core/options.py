"""The options of a `Function`, checked where they are given."""

import os
from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import Any

TARGETS = ("cpu", "cuda", "numpy")
MOST_THREADS = 128

Parameter = int | str
Wrt = Parameter | tuple[Parameter, ...]


@dataclass(frozen=True)
class Options:
    wrt: Wrt = 0
    target: str | None = None
    outputs: Wrt = ()
    static: Wrt = ()
    boundscheck: bool = True
    fastmath: bool = False
    threads: int | None = None
    memory: int | None = None
    cache: bool = True

    def __post_init__(self) -> None:
        for option in ("wrt", "outputs", "static"):
            given = getattr(self, option)
            # A set has no order, and gradients and outputs come in the order given.
            is_many = isinstance(given, (list, set) if option == "static" else list)
            given = tuple(given) if is_many else given
            object.__setattr__(self, option, given)
            parameters = given if isinstance(given, tuple) else (given,)
            if any(type(each) not in (int, str) for each in parameters) or self.wrt == ():
                raise TypeError(
                    f"{option} takes a parameter's position or name, or a tuple of them, "
                    f"not {given!r}"
                )
        if self.target is not None:
            _check_target(self.target, "target")
        for flag in ("boundscheck", "fastmath", "cache"):
            if not isinstance(getattr(self, flag), bool):
                raise TypeError(f"{flag} takes True or False, not {getattr(self, flag)!r}")
        for option, unit in (("threads", "threads"), ("memory", "bytes")):
            if (given := getattr(self, option)) is not None:
                wish = f"{option} takes None or a number of {unit}"
                object.__setattr__(self, option, positive_integer(given, wish))

    def changed(self, **changes: Any) -> "Options":
        known = [field.name for field in fields(self)]
        for name in changes:
            if name not in known:
                raise TypeError(f"unknown option {name!r}; the options are {', '.join(known)}")
        return replace(self, **changes)

    def resolved_target(self, is_on_device: bool) -> str:
        if self.target is not None:
            return self.target
        default = "cuda" if is_on_device else "cpu"
        return _check_target(os.environ.get("S2SGRAD_TARGET") or default, "S2SGRAD_TARGET")


def positive_integer(given: Any, wish: str) -> int:
    """Checks `given`, which may be a whole float such as `1e9`. `wish` starts the message."""
    is_number = isinstance(given, Real) and not isinstance(given, bool)
    if not is_number or not float(given).is_integer():
        raise TypeError(f"{wish}, not {given!r}")
    if given < 1:
        raise ValueError(f"{wish} that is at least 1, not {given!r}")
    return int(given)


def _check_target(target: str, source: str) -> str:
    if target not in TARGETS:
        raise ValueError(f"{source} is {target!r}; the targets are {', '.join(TARGETS)}")
    return target
