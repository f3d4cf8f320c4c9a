"""`check_grads` compares forward mode, reverse mode and finite differences."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from s2sgrad.api.derivation import as_floats
from s2sgrad.api.forward_mode import Jvp
from s2sgrad.api.function import Function, as_function
from s2sgrad.api.parameters import Arguments
from s2sgrad.api.transforms import jacobian
from s2sgrad.core.conforming import float_leaves, is_float, matched
from s2sgrad.core.trees import leaves, map_instances, map_leaves, with_leaves

# A large step suffers from curvature and kinks, a small one from rounding: one has to agree.
_STEPS = (1e-4, 1e-6, 1e-3, 1e-8)


def check_grads(f: Callable[..., Any], args: Sequence[Any], order: int = 2) -> None:
    """Raise `AssertionError` unless the derivatives of `f` at `args` agree, up to `order`."""
    if not isinstance(args, tuple | list):
        raise TypeError("args is the tuple of arguments: for a single one, write (x,)")
    if order < 1:
        raise ValueError(f"order must be at least 1, not {order}")
    function = as_function(f)
    arguments = function._bind(tuple(args), {})
    _check(function, arguments, order, np.random.default_rng(0))


def _check(f: Function, arguments: Arguments, order: int, random: np.random.Generator) -> None:
    forward = f.jvp._derivation
    assert isinstance(forward, Jvp)
    arguments = arguments | {key: as_floats(arguments[key]) for key in forward.keys}
    directions = {key: _random_like(arguments[key], random) for key in forward.keys}
    extended = {forward.own_key(key): each for key, each in arguments.items()}
    extended |= {forward.tangent_key(key): each for key, each in directions.items()}
    value, tangent = _call(f.jvp, extended)
    is_single = any(np.result_type(x) == np.float32 for x in float_leaves([arguments, value]))

    cotangent = _random_like(value, random)
    gradient = _call(f.vjp, arguments)[1](cotangent)
    # An integer does not move, so what stands in its place is left out.
    tangent = [each for each, _ in matched(tangent, cotangent)]
    gradients = gradient if forward.is_tuple else [gradient]
    slopes = [each for each, _ in matched(gradients, list(directions.values()))]
    ours, theirs = _flat(cotangent) * _flat(tangent), _flat(slopes) * _flat(directions)
    scale = np.abs(ours).sum() + np.abs(theirs).sum()
    if not abs(ours.sum() - theirs.sum()) <= (1e-4 if is_single else 1e-9) * scale:
        raise AssertionError(
            f"{f.__name__}: forward mode gives {ours.sum()} and reverse mode {theirs.sum()}"
        )

    def at(step: float) -> NDArray[np.float64]:
        moved = {key: _moved(arguments[key], each, step) for key, each in directions.items()}
        return _flat(_call(f, arguments | moved))

    _compare(f.__name__, _flat(tangent), at, _flat(value), 2e-3 if is_single else 1e-5)
    if order > 1:
        _check(f.jvp, extended, order - 1, random)
        is_scalar = is_float(value) and not np.ndim(value) and not np.iscomplexobj(value)
        if not all(any(map(np.iscomplexobj, leaves(each))) for each in (value, directions)):
            _check(
                f.grad if is_scalar else jacobian(f, mode="reverse"), arguments, order - 1, random
            )


def _compare(
    name: str, tangent: Any, at: Callable[[float], Any], value: Any, tolerance: float
) -> None:
    estimates = []
    for h in _STEPS:
        estimates.append((8 * (at(h) - at(-h)) - (at(2 * h) - at(-2 * h))) / (12 * h))
        noise = 1e-15 * np.abs(value) / _STEPS[0]
        if np.all(
            np.abs(estimates[-1] - tangent)
            <= tolerance * np.abs(tangent).max(initial=0) + 10 * noise + 1e-12
        ):
            return
    raise AssertionError(
        f"{name}: the derivative is {tangent}, but finite differences give {estimates[0]}"
    )


def _call(f: Function, arguments: Arguments) -> Any:
    changeable = np.ndarray | np.random.Generator | np.random.RandomState
    fresh = map_instances(changeable, copy.deepcopy, arguments)
    positional = [fresh.pop(key) for key in sorted(key for key in fresh if isinstance(key, int))]
    return f(*positional, **fresh)


def _random_like(tree: Any, random: np.random.Generator) -> Any:
    def draw(leaf: Any) -> Any:
        if not is_float(leaf):
            return None
        real, imag = random.standard_normal((2, *np.shape(leaf)))
        return np.asarray(
            real + 1j * imag if np.iscomplexobj(leaf) else real, np.result_type(leaf)
        )[()]

    return map_leaves(draw, tree)


def _moved(tree: Any, direction: Any, step: float) -> Any:
    """Returns `tree + step * direction` in float64, where a small step is not lost to rounding."""
    pairs = zip(leaves(tree), leaves(direction), strict=True)
    return with_leaves(tree, [x + np.float64(step) * dx if is_float(x) else x for x, dx in pairs])


def _flat(tree: Any) -> NDArray[np.float64]:
    parts = [part(np.ravel(x)) for x in float_leaves(tree) for part in (np.real, np.imag)]
    return np.concatenate([np.zeros(0), *parts])
