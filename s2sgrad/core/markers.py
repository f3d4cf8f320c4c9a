"""Functions and base classes that do nothing in plain Python, and direct the frontend."""

from typing import Any, TypeVar

from s2sgrad.core.options import positive_integer

T = TypeVar("T")


def stop_gradient(x: T) -> T:
    """`x`, treated as a constant by derivatives of every order."""
    return x


def probe(x: T, name: str) -> T:
    """`x`. Under `watch`, the report has its value and its gradient by that name."""
    check_probe_name(name)
    return x


def check_probe_name(name: object) -> None:
    if not isinstance(name, str):
        raise TypeError(f"a probe's name must be a string, not {name!r}")


def checkpoint(iterable: T, snapshots: int | None = None) -> T:
    """The same items. A loop over them keeps that many snapshots of its state, and no tape.

    By default it keeps enough that no pass is repeated more than twice.
    """
    if snapshots is not None:
        positive_integer(snapshots, "snapshots takes None or a number")
    return iterable


class Wrapper:
    """A callable that translates its own calls, where differentiated code makes them."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        raise TypeError("this function exists only to be compiled")

    def _translate(self, tracer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError


WRAPPER_MAKERS: set[Any] = set()


def makes_wrappers(function: T) -> T:
    """Lets differentiated code call `function` on a function and constants, as with `grad`."""
    WRAPPER_MAKERS.add(function)
    return function
