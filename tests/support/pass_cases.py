"""Cases for single passes: IR in, IR out. `tests/passes/a/b.ir` holds those of `s2sgrad.a.b`.

    # One line that says what the case shows.
    pass: split_loops(f)
    call: sample(300), 2.0
    function f(%x: f64[?], %k: f64):
        ...
    ==>
    function f(%x: f64[?], %k: f64):
        ...

A blank line stands between cases. The lines before the input are these:

    pass: EXPRESSION     Runs the pass on `f`. It may use `arguments`, which are the first call's,
                         and the names of the pass's module and of the two pipelines.
    call: ARGUMENTS      The input and the output must give the same results, or raise the same
                         exception. `call: A -> B` gives the output other arguments.
    guard: ARGUMENTS     The input returns, but a check that the pass has added must raise.
    flags: derived       Every operation of the input belongs to a derivative.
    flags: in_place      The output runs with writes in place, and not on arrays as values.
    flags: outlined      No callee is inlined for being small.

`==> unchanged` says that the pass gives back the very function as it was, and `==> rebuilt` that
it gives an equal copy.

With S2SGRAD_REGENERATE=1 the tests write each output into its file, once its calls agree. They
never write or replace `unchanged` or `rebuilt`. Read the difference before you commit it.
"""

import os
import re
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

from s2sgrad.ir.nodes import Function
from s2sgrad.ir.parser import parse
from s2sgrad.ir.printer import show
from s2sgrad.ir.verifier import verify
from s2sgrad.optimize.pipeline import run_passes
from support.checker import sample
from support.interpreter import interpret

FOLDER = Path(__file__).parents[1] / "passes"
PIPELINES = ("s2sgrad.lower.pipeline", "s2sgrad.optimize.pipeline")
LAYOUT = re.compile(
    r"# (?P<comment>.+)\n(?P<settings>(?:(?:pass|call|guard|flags): .+\n)+)"
    r"(?P<before>function (?s:.*?)\n)==>(?P<after> unchanged\n| rebuilt\n|\n(?s:.*))"
)


@dataclass
class Case:
    path: Path
    line: int
    text: str

    def __str__(self):
        comment = self.text.partition("\n")[0]
        words = "_".join(re.findall(r"\w+", comment.lower())[:8])
        return f"{self.path.relative_to(FOLDER).with_suffix('').as_posix()}-{words}"

    @property
    def parts(self):
        match = LAYOUT.fullmatch(self.text)
        assert match, f"{self.path}:{self.line} is not laid out as a case"
        return match

    @property
    def expects_change(self):
        return self.parts["after"].startswith("\n")

    def settings(self, key):
        return re.findall(rf"^{key}: (.+)", self.parts["settings"], re.M)

    def has_flag(self, flag):
        return flag in ", ".join(self.settings("flags")).split(", ")

    def input(self):
        skipped = self.line - 1 + self.text.count("\n", 0, self.parts.start("before"))
        function = parse("\n" * skipped + self.parts["before"])
        verify(function)
        for op in function.body.walk():
            op.origin = replace(op.origin, derived=self.has_flag("derived"))
        return function


def cases_in(path):
    cases, line = [], 1
    for text in re.split(r"(?<=\n)\n(?=#)", path.read_text("utf-8")):
        cases.append(Case(path, line, text))
        line += text.count("\n") + 1
    return cases


def check(case):
    given = case.input()
    output = _run_pass(case, given)
    _compare_calls(case, output)
    after = "\n" + show(output)
    if show(output) == show(case.input()):
        after = " unchanged\n" if output is given else " rebuilt\n"
    if os.environ.get("S2SGRAD_REGENERATE") and case.expects_change and after.startswith("\n"):
        regenerated = case.text[: case.parts.start("after")] + after
        case.path.write_text(case.path.read_text("utf-8").replace(case.text, regenerated), "utf-8")
    else:
        assert after == case.parts["after"]


def _arguments(text):
    return eval(f"[{text}]", {"np": np, "sample": sample})


def _run_pass(case, function):
    module = ".".join(["s2sgrad", *case.path.relative_to(FOLDER).with_suffix("").parts])
    names = {k: v for each in (*PIPELINES, module) for k, v in vars(import_module(each)).items()}
    names["arguments"] = _arguments("".join(case.settings("call")[:1]).partition(" -> ")[0])
    (expression,) = case.settings("pass")

    def step(f):
        result = eval(expression, names | {"f": f})
        return result if isinstance(result, Function) else f

    with patch.dict(os.environ, {"S2SGRAD_OUTLINE_ALL": "1" * case.has_flag("outlined")}):
        return run_passes(function, step)


def _compare_calls(case, output):
    def before(text):
        return interpret(case.input(), _arguments(text))

    def after(text):
        return interpret(output, _arguments(text), in_place=case.has_flag("in_place"))

    raised = tuple(op["failure"].kind for op in output.body.walk() if "failure" in op.attributes)
    for call in case.settings("call"):
        old, _, new = call.partition(" -> ")
        try:
            expected = before(old)
        except raised as error:
            with pytest.raises(type(error)):
                after(new or old)
            continue
        for got, wanted in zip(after(new or old), expected, strict=True):
            assert np.isfinite(wanted).all()
            tolerance = 1e-5 if wanted.dtype == np.float32 else 1e-11
            np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance, strict=True)
    for call in case.settings("guard"):
        before(call)
        with pytest.raises(raised):
            after(call)
