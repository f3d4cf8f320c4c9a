"""Checks on arguments, and the way back to Python's own results and errors."""

import base64
import re
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from s2sgrad.runtime import aliasing, passing

# Stands for a default that was compiled in.
DEFAULT = type("Default", (), {"__repr__": lambda _: "<default>"})()

_PYTHONS = {bool: "b", int: "i", float: "f"}
_ACCEPTED = {"b": "b", "i": "iu", "u": "iu", "f": "fiu"}


def array(given: Any, name: str, dtype: Any, rank: int, converts: str = "") -> Any:
    """`given` in row-major order. The dtype kinds in `converts` are cast; with "f", lists too."""
    is_plain = type(given) is np.ndarray and given.dtype.type is dtype and given.ndim == rank
    if is_plain and given.flags.carray and given.dtype.isnative:
        return given
    given = np.asarray(given) if "f" in converts else given
    if not isinstance(given, np.ndarray) or isinstance(given, np.matrix | np.ma.MaskedArray):
        raise TypeError(f"{name} must be an array, not a {type(given).__name__}")
    check_array(given, name, dtype, rank, converts)
    return np.array(given, dtype, order="C")


def check_array(given: Any, name: str, dtype: Any, rank: int, converts: str) -> None:
    fits = given.dtype.kind in converts or given.dtype.newbyteorder("=") == dtype
    if not fits or given.ndim != rank:
        raise TypeError(
            f"{name} must be a {rank}-D array of {np.dtype(dtype)}, "
            f"not a {given.ndim}-D array of {given.dtype}"
        )


def number(given: Any, name: str, dtype: Any) -> Any:
    is_numpys = isinstance(given, np.generic | np.ndarray) and not given.ndim
    kind = given.dtype.kind if is_numpys else _PYTHONS.get(type(given), "?")
    if kind not in _ACCEPTED[np.dtype(dtype).kind]:
        raise TypeError(f"{name} must be a single {np.dtype(dtype)}, not {given!r:.60}")
    if kind in "iu":
        given = int(given)  # So that NumPy raises an error if it does not fit.
    return int(dtype(given)) if dtype is np.int64 else dtype(given)


def items(given: Any, name: str, kind: str, keys: Any) -> Any:
    """The items of a container of the class named `kind`, or of any class if that is empty.

    `keys` is the length of a sequence, or else a tuple of keys or attributes.
    """
    is_sequence = isinstance(keys, int)
    if kind and type(given).__name__ != kind:
        raise TypeError(f"{name} must be a {kind}, not a {type(given).__name__}")
    try:
        if is_sequence and len(given) == keys:
            return given
        if isinstance(given, Mapping) and (not kind or tuple(given) == keys):
            return [given[key] for key in keys]
        # A further attribute could hide one of the class, which was compiled in.
        has_more = kind and not is_sequence and getattr(given, "__dict__", {}).keys() - keys
        is_object = not (is_sequence or isinstance(given, Mapping))
        if is_object and not has_more and getattr(given, "_fields", keys) == keys:
            return [getattr(given, key) for key in keys]
    except (AttributeError, KeyError, TypeError):
        pass
    raise TypeError(f"{name} must hold {f'{keys} items' if is_sequence else list(keys)}")


def overlap(written: Any, other: Any) -> bool:
    return np.shares_memory(written, other)


def overlaps_itself(array: Any) -> bool:
    is_suspect = isinstance(array, np.ndarray) and array.flags.writeable and not array.flags.forc
    return is_suspect and aliasing.overlaps_itself(array)


def snapshot(array: Any, original: Any) -> Any:
    """A copy of the array, unless converting it has made one already."""
    return array.copy() if array is original else array


def write_changes(target: Any, final: Any, before: Any) -> None:
    """Writes only the elements that changed, except on a GPU."""
    if isinstance(target, np.ndarray) and isinstance(final, np.ndarray):
        passing.write_changes(target, final, before)
    else:
        target[...] = final


def decoded(dtype: str, shape: tuple[int, ...], text: str) -> Any:
    return np.frombuffer(bytearray(zlib.decompress(base64.b64decode(text))), dtype).reshape(shape)


def instance(kind: Any, attributes: dict[str, Any]) -> Any:
    """An object with those attributes, made without its constructor."""
    made = kind.__new__(kind)
    for name, each in attributes.items():
        object.__setattr__(made, name, each)
    return made


@np.errstate(all="ignore")
def interpret(function: Any, *arguments: Any) -> Any:
    return function(*arguments)


def why_declined(error: RuntimeError) -> str:
    """Whether a version met other sizes, or gave NaN or inf. Any other error is raised again."""
    reason = str(error).partition(":")[0]
    if reason not in ("OtherSizesError", "NotFiniteError"):
        raise error
    return reason


def translated(error: Exception, kinds: dict[str, type[Exception]], note: str = "") -> Exception:
    """The exception that the user's code would have raised.

    A kernel raises a template with its numbers apart. For all but the commonest exceptions it
    raises a RuntimeError, whose message starts with the name of one of the `kinds`.
    """
    message, *details = error.args or [None]
    if isinstance(message, str):
        kind, (name, _, rest) = type(error), message.partition(": ")
        is_named = kind is RuntimeError and name in kinds
        # Any other exception needs no change, and may be a signal handler's.
        if is_named or details or "{" in message or "}" in message:
            kind, message = (kinds[name], rest) if is_named else (kind, message)
            escapes, numbers = {"{{": "{", "}}": "}"}, map(str, details)
            text = re.sub(r"{{|}}|{}", lambda x: escapes.get(x[0]) or next(numbers, x[0]), message)
            error = kind(text).with_traceback(error.__traceback__)
    if note:
        error.add_note(note)
    return error
