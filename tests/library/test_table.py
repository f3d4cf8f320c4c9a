"""Every registered function against the real one, and its derivatives to second order."""

import os
import warnings

import numpy as np
import pytest
from support.checker import assert_close, flat
from support.library.losses import loss_of
from support.library.rows import INPUTS, all_rows

import s2sgrad as sg
from s2sgrad.core.trees import leaves
from s2sgrad.frontend import catalog
from s2sgrad.library import registry

ROWS = all_rows()
# The whole table is slow to compile for `cpu`, so that is for a run by hand.
TARGET = os.environ.get("S2SGRAD_TARGET", "numpy")


def each_row(rows):
    return pytest.mark.parametrize("row", rows, ids=lambda row: row.name)


def copies(arguments):
    return [np.array(each) if np.ndim(each) else each for each in arguments]


def check_values(call, f, arguments):
    """Gives whether the real function accepts such arguments."""
    try:
        expected = call(*copies(arguments))
    except (ValueError, IndexError, TypeError, ZeroDivisionError) as error:
        with pytest.raises(
            next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins")
        ):
            f(*arguments)
        return False
    for got, wanted in zip(leaves(f(*arguments)), leaves(expected), strict=True):
        assert (np.shape(got), np.asarray(got).dtype) == (
            np.shape(wanted),
            np.asarray(wanted).dtype,
        )
        is_single = np.asarray(wanted).dtype in (np.float32, np.complex64)
        for part in (np.real, np.imag):
            assert_close(part(got), part(wanted), 1e-5 if is_single else 1e-10, floor=1e-3)
    return True


def check_derivatives(loss, f, arguments):
    random = np.random.default_rng(1)
    direction = tuple(random.normal(size=np.shape(each))[()] for each in arguments)
    pairs = [each for pair in zip(arguments, direction, strict=True) for each in pair]

    def slope(of, step=1e-6):
        def at(h):
            return flat(of(*(x + h * dx for x, dx in zip(arguments, direction, strict=True))))

        return (8 * (at(step) - at(-step)) - (at(2 * step) - at(-2 * step))) / (12 * step)

    gradient, pullback = f.grad.vjp(*arguments)
    tangent, product = flat(gradient) @ flat(direction), f.hvp(*pairs)
    floor = 1e-1 + np.abs(flat(gradient)).sum()
    assert np.isfinite(flat([gradient, product])).all()
    assert_close(tangent, slope(loss), 1e-6, floor)
    assert_close(f.jvp(*pairs)[1], tangent, 1e-9, floor)
    assert_close(product, slope(lambda *moved: f.grad.vjp(*moved)[0]), 1e-5, floor)
    assert_close(pullback(direction), product, 1e-8, floor)


@pytest.fixture(autouse=True)
def quiet():
    with warnings.catch_warnings(action="ignore"):
        yield


@each_row(ROWS)
def test_values_and_derivatives(row):
    f, (loss, compiled_loss) = sg.differentiate(row.call, target=TARGET), loss_of(row, TARGET)
    for kind in INPUTS:
        print(f"on {kind} inputs")
        if check_values(row.call, f, row.arguments(kind)):
            check_derivatives(loss, compiled_loss, row.arguments(kind))
        else:
            assert kind != "strided"


@each_row([row for row in ROWS if row.compiled])
def test_compiled_code_agrees(row):
    ours, theirs = (
        loss_of(row, target)[1].value_and_grad(*row.arguments("strided"))
        for target in ("cpu", "numpy")
    )
    assert_close(ours, theirs, 1e-9)


def test_every_registered_function_has_a_row():
    covered = [each for row in ROWS for each in row.covers]
    names = [f".{name}" for name in catalog.members()]
    assert [each for each in catalog.functions() + names if each not in covered] == []
    assert registry.SUBSCRIPTS.keys() <= set(map(id, covered))
