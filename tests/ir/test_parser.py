"""The parser reads back what the printer writes, and says where any other text goes wrong."""

import ast
import math
import re

import numpy as np
import pytest
from support.checker import assert_close, sample
from support.cuda.benchmarked import NAMES, workload
from support.interpreter import interpret

import s2sgrad as sg
from s2sgrad.backends.source.module import write_module
from s2sgrad.ir import parser
from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import FLOAT, TRUE, Origin, Type, const
from s2sgrad.ir.parser import parse
from s2sgrad.ir.printer import show
from s2sgrad.ir.rewriter import varying_axes
from s2sgrad.ir.verifier import verify
from s2sgrad.primitives.checks import Failure, require


def read_back(function, *classes):
    text = show(function)
    parsed = parse(text, *classes)
    verify(parsed)
    assert show(parsed) == text
    return parsed


@pytest.fixture
def steps(monkeypatch):
    """Reads back the output of every pass, and lists each beside its parsed copy."""
    found = {}

    def check(function):
        if (text := show(function)) not in found:
            found[text] = read_back(function)
        pairs.append((function, found[text]))

    pairs = []
    monkeypatch.setattr("s2sgrad.optimize.pipeline.verify", check)
    monkeypatch.delenv("S2SGRAD_CHECK_LOOPS")
    return pairs


def code(function, target):
    """Without the comments, the messages' places and the names that come from origins."""
    for op in function.body.walk():
        op.origin = Origin()
    source = write_module([function], target, fastmath=False).source
    return re.sub(r"( \(\S+:\d+\))? *(['\"])", r"\2", ast.unparse(ast.parse(source)))


@pytest.mark.parametrize("name", NAMES)
def test_each_step_of_a_workload_is_read_back(name, target, steps):
    module = workload(name)
    ours = sg.differentiate(module.objective, wrt=0, target=target, threads=2, cache=False)
    ours.value_and_grad.source(*module.inputs(0.02))
    lowered, parsed = steps[-1]
    assert code(parsed, target) == code(lowered, target)


def halving(x):
    while x[0] > 0.01:
        x = np.sin(x) * 0.5
    return np.sum(x)


def nested_sum(x, depth):
    return x[depth] if depth == 0 else nested_sum(x, depth - 1) * x[depth] + x[0]


def checked(x, k):
    assert x[k] < 5, 'too "large"; 100% @once'
    if x[0] > 5:
        raise ValueError("it's {odd}")
    return x[k] / k + np.cumsum(x)[-2]


def quadratic_form(a, x):
    return x @ np.linalg.solve(a, x)


def single(x):
    return np.sum(np.maximum(x * 0.1, -math.inf) ** 2)


def doubling(x):
    for _ in range(len(x)):
        x = np.concatenate([x, x * x])
    return np.sum(x)


@sg.custom_vjp
def clipped(x):
    return x * 2


clipped.defvjp(lambda x: (x * 2, x), lambda x, g: (np.clip(g * x, -1, 1),))


def with_rule(x):
    return np.sum(clipped(x))


PROGRAMS = {
    halving: [sample(6, low=0.5)],
    nested_sum: [sample(6), 4],
    checked: [sample(6), -2],
    quadratic_form: [sample(6, 6), sample(6)],
    single: [sample(6).astype(np.float32)],
    doubling: [sample(5)],
    with_rule: [sample(6)],
}


@pytest.mark.parametrize("function", PROGRAMS, ids=lambda each: each.__name__)
def test_a_parsed_program_computes_what_the_program_does(function, steps):
    ours, arguments = sg.differentiate(function, target="numpy", cache=False), PROGRAMS[function]
    assert_close(interpret(parse(ours.ir(*arguments)), arguments), function(*arguments), 1e-6)
    gradient = ours.grad(*arguments)
    assert_close(interpret(parse(ours.grad.ir(*arguments)), arguments), gradient, 1e-6)
    assert_close(interpret(steps[-1][1], arguments, in_place=True), gradient, 1e-6)


def test_the_steps_for_a_device_are_read_back(steps):
    sg.differentiate(halving, target="cuda", cache=False).grad.source(sample(2000, low=0.5))
    assert any("launch(" in show(parsed) for _, parsed in steps)


def test_the_example_in_the_docstring():
    text = re.search(r"function halve.*return %y", parser.__doc__, re.S)[0]
    assert interpret(parse(text), [[2, 3]])[0].tolist() == [1, 1.5]


def test_nothing_is_folded_merged_or_hoisted():
    text = (
        "function f(%x: f64, %n: i64):\n"
        "    %0: i64 = add(1, 2)\n"
        "    for(0, %n)\n"
        "      block(%i: i64):\n"
        "        %1: f64 = multiply(%x, 1.0)\n"
        "        %2: f64 = multiply(%x, 1.0)\n"
        "        yield\n"
        "    return %0\n"
    )
    assert show(parse(text)) == text


def test_constants_keep_their_dtypes():
    numbers = {"?": True, "i1": -3, "i8": -(2**63), "u8": 2**64 - 1, "f4": 0.1, "f8": -0.0}
    constants = [const(number, np.dtype(code)) for code, number in numbers.items()]
    constants += [const(x, np.dtype(code)) for x in (-math.inf, math.nan) for code in "fd"]
    assert read_back(Builder().finish("f", constants)).outputs == constants


def test_odd_names_stay_apart():
    b, names = Builder(), ["x", "x", "x.1", "x_1", "", "0", "a b", "%", "größe"]
    values = [b.parameter(Type(FLOAT), name) for name in names]
    parsed = read_back(b.finish("<lambda>", values))
    assert parsed.outputs == parsed.parameters


def test_a_further_class_can_be_named():
    class OwnError(Exception):
        pass

    b, failure = Builder(), Failure(OwnError, "a '%x; @y' {}", is_relied_on=False)
    b.effect(require, b.parameter(Type(FLOAT)) > 0, TRUE, failure=failure)
    assert read_back(b.finish("f", []), OwnError).body.ops[-1]["failure"] == failure


def test_shapes_are_made_of_the_sizes_that_the_text_defines():
    function = parse("""
        function f(%x: f64[?, ?]):
            %n: i64 = size(%x; axis=0)
            %y: f64[?, ?] = for(0, %n, %x)
              block(%i: i64, %a: f64[?, *]):
                yield %a
            return %y
    """)
    size, loop = function.body.ops
    assert function.parameters[0].shape[0] is size.result is loop.result.shape[0]
    assert varying_axes(loop) == [{1}]


GOOD = """function f(%x: f64[?], %n: i64):
    %total: f64 = for(0, %n, 0.0)
      block(%i: i64, %old: f64):
        %0: f64 = index(%x, %i; axes='i')
        %new: f64 = add(%old, %0)
        yield %new
    return %total
"""


@pytest.mark.parametrize(
    ("right", "wrong", "line", "message"),
    [
        (GOOD, "", 1, "expected `function name"),
        ("%n: i64", "%n", 1, "expected `%name: type`"),
        ("%n: i64", "%n: int", 1, "no type is named int"),
        ("%n: i64", "%x: i64", 1, "%x is defined twice"),
        ("0.0)", "0.0; backwards=True)", 2, "backwards"),
        ("0.0)", "0)", 2, "flows into"),
        ("yield %new", "yield", 2, "differ in number"),
        ("block(", "body(", 3, "expected `block"),
        ("; axes='i'", "", 4, "missing 'axes'"),
        ("%x, %i;", "%x;", 4, "too few operands"),
        ("'i'", "i", 4, "i is not defined"),
        ("'i'", "__import__('os')", 4, "__import__ is not defined"),
        ("'i'", "'i'.upper()", 4, "expected a value, a number"),
        ("add(", "plus(", 5, "no primitive is named plus"),
        ("%old, %0", "%old %0", 5, "expected `operands"),
        ("%old, %0", "%old, 'one'", 5, "expected a value or a number"),
        ("%new: f64", "%new: f32", 5, "expected one result of type f64"),
        ("%new: f64 = ", "", 5, "expected one result"),
        ("%new: f64 =", "%new: f64 :=", 5, "expected an operation"),
        ("yield", "return", 6, "expected `yield`"),
        ("return %total", "return %new", 7, "%new is not defined here"),
        ("    return %total\n", "", 6, "expected `return`"),
    ],
)
def test_bad_text_is_refused_at_its_line(right, wrong, line, message):
    with pytest.raises(SyntaxError, match=re.escape(message)) as error:
        parse(GOOD.replace(right, wrong))
    assert error.value.lineno == line
