"""Writes a gradient into the caller's own arrays, for `Function.into`."""

from typing import Any

import numpy as np

from s2sgrad.api.derivation import Derivation
from s2sgrad.api.reverse_mode import Grad, ValueAndGrad
from s2sgrad.core.conforming import is_float
from s2sgrad.core.device_arrays import described, is_on_device
from s2sgrad.core.integer_slopes import is_integer_slope
from s2sgrad.core.trees import assemble, children


def gradient_place(derivation: Derivation) -> int | None:
    """Returns the gradient's position in a result that is a pair, or else None."""
    if not isinstance(derivation, Grad):
        raise TypeError(f"`into` is for grad and value_and_grad, and {derivation.name} is neither")
    return 1 if isinstance(derivation, ValueAndGrad) else 0 if derivation.has_aux else None


def filled(result: Any, place: int | None, buffer: Any) -> Any:
    """Copies the gradient into `buffer`. Nothing is written unless all of it fits."""
    pairs: list[tuple[Any, Any]] = []
    gradient = _matched(result if place is None else result[place], buffer, "buffer", pairs)
    if not pairs:
        raise TypeError("the gradient has no array to write, so there is no use for a buffer")
    for target, array in pairs:
        target[...] = array
    return gradient if place is None else (*result[:place], gradient, *result[place + 1 :])


def _matched(gradient: Any, buffer: Any, name: str, pairs: list[tuple[Any, Any]]) -> Any:
    """Returns the gradient with the buffer's arrays in it, and lists the copies in `pairs`."""
    items = children(gradient)
    if items is not None:
        others = children(buffer)
        if others is None or others.keys() != items.keys():
            raise ValueError(f"{name} must hold {list(items)}, as the gradient does")
        parts = [_matched(x, others[k], f"{name}[{k!r}]", pairs) for k, x in items.items()]
        return assemble(gradient, items, parts)
    is_array = isinstance(buffer, np.ndarray) or is_on_device(buffer)
    if not is_float(gradient) or not (is_array or getattr(gradient, "shape", None)):
        return gradient
    # A buffer that was made like the parameters has integers there, and may share them.
    if is_integer_slope(gradient) and not is_float(buffer):
        return gradient
    if not is_array:
        raise TypeError(f"{name} must be an array, not a {type(buffer).__name__}")
    own, wanted = (np.asarray(x) if np.isscalar(x) else described(x) for x in (buffer, gradient))
    if (own.shape, own.dtype) != (wanted.shape, wanted.dtype):
        raise ValueError(
            f"{name} is {own.dtype} with shape {own.shape}, "
            f"but the gradient is {wanted.dtype} with shape {wanted.shape}"
        )
    if isinstance(buffer, np.ndarray) and not buffer.flags.writeable:
        raise ValueError(f"{name} is read-only")
    pairs.append((buffer, gradient))
    return buffer
