"""Checks one conformance program.

The value and the writes to arguments match plain Python; the gradient matches the oracle and leaves
the arguments alone; forward mode agrees; and both second-order routes agree with finite differences
of the gradient.
"""

import argparse
import enum
import faulthandler
import functools
import inspect
import runpy
import types
import warnings
from pathlib import Path

import numpy as np

from support.conformance.casekit import (
    Case,
    expected_gradient,
    float_leaves,
    map_floats,
    ravel,
    slope,
    unravel,
)

STATIC = (type, types.ModuleType, enum.Enum)


@functools.cache
def load(path: str) -> dict[str, Case]:
    return {name: v.case for name, v in runpy.run_path(path).items() if hasattr(v, "case")}


def is_single(case: Case) -> bool:
    return any(np.asarray(leaf).dtype == np.float32 for leaf in float_leaves(case.fresh_args()))


def assert_close(what: str, actual, expected, tolerance: float, floor: float = 0.0) -> None:
    actual, expected = np.asarray(actual, float), np.asarray(expected, float)
    assert actual.shape == expected.shape, f"{what}: shape {actual.shape}, not {expected.shape}"
    scale = max(floor, np.abs(expected[np.isfinite(expected)]).max(initial=0.0)) or 1.0
    close = np.allclose(actual, expected, rtol=0, atol=tolerance * scale, equal_nan=True)
    assert close, f"{what}: {np.ravel(actual)[:6]}, not {np.ravel(expected)[:6]}"


def contents(tree) -> np.ndarray:
    """Every number that a call could write to: integers, and attributes of plain objects, too."""
    if isinstance(tree, np.ndarray | np.number | int | float):
        numbers = np.ravel(tree)
        return np.append(numbers.real, numbers.imag).astype(float)
    if isinstance(tree, dict):
        tree = [tree[key] for key in sorted(tree)]
    elif hasattr(tree, "__dict__") and not (inspect.isroutine(tree) or isinstance(tree, STATIC)):
        return contents(vars(tree))
    items = tree if isinstance(tree, tuple | list) else []
    return np.concatenate([np.zeros(0), *map(contents, items)])


def with_tangent(case: Case, args: list, direction: np.ndarray) -> list:
    """The arguments of `jvp` and `hvp`: each differentiated one is followed by its tangent."""
    tangent = unravel(direction, case.active(args))
    tangents = {case.wrt: tangent} if isinstance(case.wrt, int) else dict(zip(case.wrt, tangent))
    return [
        x for i, arg in enumerate(args) for x in ([arg, tangents[i]] if i in tangents else [arg])
    ]


def direction_for(case: Case) -> np.ndarray:
    return np.random.default_rng(0).uniform(0.3, 1.0, ravel(case.active(case.fresh_args())).size)


def check_value(case: Case, f) -> None:
    ours, theirs = case.fresh_args(), case.fresh_args()
    tolerance = 1e-4 if is_single(case) else 1e-10
    value, expected = np.asarray(f(*ours)), np.asarray(case.function(*theirs))
    assert_close("value", value, expected, tolerance, floor=1e-3)
    assert expected.dtype.kind != "f" or value.dtype == expected.dtype, f"value is {value.dtype}"
    assert_close("arguments afterwards", contents(ours), contents(theirs), tolerance)


def check_grad(case: Case, f) -> None:
    args = case.fresh_args()
    value, gradient = f.value_and_grad(*args)
    assert_close("arguments after the gradient", contents(args), contents(case.fresh_args()), 0.0)
    layout = [
        [(np.shape(leaf), np.asarray(leaf).dtype) for leaf in float_leaves(tree)]
        for tree in (gradient, case.active(args))
    ]
    assert layout[0] == layout[1], f"gradient is laid out {layout[0]}, not {layout[1]}"
    tolerance = 1e-4 if is_single(case) else 1e-6
    assert_close(
        "value beside the gradient", value, case.function(*case.fresh_args()), tolerance, 1e-3
    )
    assert_close("gradient", ravel(gradient), expected_gradient(case), tolerance)


def check_jvp(case: Case, f) -> None:
    gradient, direction = expected_gradient(case), direction_for(case)
    if np.isfinite(gradient).all():
        value, tangent = f.jvp(*with_tangent(case, case.fresh_args(), direction))
        tolerance = 1e-4 if is_single(case) else 1e-6
        assert_close(
            "value beside the jvp", value, case.function(*case.fresh_args()), tolerance, 1e-3
        )
        assert_close("jvp", tangent, gradient @ direction, tolerance, floor=np.abs(gradient).sum())


def check_second(case: Case, f) -> None:
    if case.second is False:
        return
    direction = direction_for(case)
    if case.second is True:
        like = map_floats(
            lambda leaf: leaf.astype(float) if isinstance(leaf, np.ndarray) else float(leaf),
            case.active(case.fresh_args()),
        )
        expected = slope(
            lambda h: ravel(
                f.value_and_grad(*case.with_active(unravel(ravel(like) + h * direction, like)))[1]
            )
        )
        floor = 1e-3 * np.abs(expected_gradient(case)).max(initial=0.0)
    else:
        direction, expected, floor = np.ones_like(direction), ravel(case.second), 0.0
    tolerance = 1e-3 if is_single(case) else 1e-5
    product = f.hvp(*with_tangent(case, case.fresh_args(), direction))
    assert_close("forward over reverse", ravel(product), expected, tolerance, floor)
    args = case.fresh_args()
    _, pullback = f.grad.vjp(*args)
    product = pullback(unravel(direction, case.active(args)))
    assert_close("reverse over reverse", ravel(product), expected, tolerance, floor)


def check_raises(case: Case, f) -> None:
    for function in (f, f.grad):
        try:
            function(*case.fresh_args())
        except case.raises:
            continue
        raise AssertionError(f"no {case.raises.__name__}")


CHECKS = {"value": check_value, "grad": check_grad, "jvp": check_jvp, "second": check_second}


def run_case(path: str, name: str, options: argparse.Namespace) -> str | None:
    """None where the case passes, else what went wrong."""
    import s2sgrad

    warnings.simplefilter("ignore")
    case = load(path)[name]
    faulthandler.dump_traceback_later(options.timeout, exit=True)
    try:
        f = s2sgrad.differentiate(case.function, wrt=case.wrt, target=options.target)
        for check in (
            [check_raises] if case.raises else [CHECKS[c] for c in options.checks.split(",")]
        ):
            check(case, f)
    except s2sgrad.UnsupportedError as error:
        text = " ".join(str(error).split())
        if Path(path).name not in text:
            return f"no location in: {text}"
        return None if case.may_refuse else f"refused: {text}"
    except AssertionError as error:
        return f"WRONG {error}"
    except Exception as error:
        return f"{type(error).__name__}: {' '.join(str(error).split())}"
    finally:
        faulthandler.cancel_dump_traceback_later()
    return None
