import pytest

import s2sgrad.primitives  # noqa: F401
from s2sgrad.core.errors import InternalError
from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import FALSE, FLOAT, INT, TRUE, Const, Type, const
from s2sgrad.ir.printer import show
from s2sgrad.ir.verifier import verify
from s2sgrad.primitives.functions import sin
from s2sgrad.primitives.indexing import load
from s2sgrad.primitives.logic import minimum


def test_equal_expressions_and_equal_indices_are_one_value():
    b = Builder()
    x, n = b.parameter(Type(FLOAT)), b.parameter(Type(INT))
    assert sin(x) * 2 is sin(x) * 2
    assert (n - 1) + 3 is n + 2
    assert 2 * n - n is n


def test_float_algebra_that_would_change_a_nan_or_a_zero_is_left_alone():
    b = Builder()
    x = b.parameter(Type(FLOAT))
    assert not any(isinstance(each, Const) for each in (x - x, x * 0, x / x))
    assert x + 0 is not x


def test_ranges_decide_comparisons_only_where_they_hold():
    b = Builder()
    n = b.parameter(Type(FLOAT, (None,))).shape[0]
    seen = []

    def body(i):
        seen.extend([i + 1 < n, i < 0, (i + 5) % n < n, minimum(i, 3) >= 0, i // 2 <= i, i + 2 < n])
        return []

    b.loop(n - 1, [], body)
    assert seen[:5] == [TRUE, FALSE, TRUE, TRUE, TRUE]
    assert not isinstance(seen[5], Const)
    assert not isinstance(n > 1, Const)


def test_invariants_leave_a_loop_but_loads_stay_behind_their_checks():
    b = Builder()
    x, k = b.parameter(Type(FLOAT, (None,)), "x"), b.parameter(Type(FLOAT), "k")
    (total,) = b.loop(x.shape[0], [k], lambda i, total: [total + sin(k) * load(x, [const(0)])])
    assert show(b.finish("f", [total])) == (
        "function f(%x: f64[?], %k: f64):\n"
        "    %0: i64 = size(%x; axis=0)\n"
        "    %1: f64 = sin(%k)\n"
        "    %k.1: f64 = for(0, %0, %k)\n"
        "      block(%i: i64, %k.2: f64):\n"
        "        %2: f64 = index(%x, 0; axes='i')\n"
        "        %3: f64 = multiply(%1, %2)\n"
        "        %4: f64 = add(%k.2, %3)\n"
        "        yield %4\n"
        "    return %k.1\n"
    )


def test_the_verifier_finds_a_value_out_of_scope():
    b, inner = Builder(), []
    b.loop(b.parameter(Type(INT)), [], lambda i: inner.append(i) or [])
    with pytest.raises(InternalError, match="out of scope"):
        verify(b.finish("f", inner))


def test_the_verifier_finds_a_channel_of_two_types():
    b = Builder()
    results = b.loop(b.parameter(Type(INT)), [const(0.0, FLOAT)], lambda i, total: [i])
    with pytest.raises(InternalError, match="flows into"):
        verify(b.finish("f", results))
