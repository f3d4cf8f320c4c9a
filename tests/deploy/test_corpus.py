"""The conformance programs and the library's table, exported and called from `@njit` code.

A sample runs by default. `S2SGRAD_WHOLE_CORPUS=1` runs them all, and `-rx` lists the refusals.
"""

import os
import warnings
from pathlib import Path

import numba
import pytest
from support.checker import assert_close
from support.conformance.program_checks import contents, is_single, load
from support.exporting import exported
from support.library.losses import loss_of
from support.library.rows import all_rows

import s2sgrad as sg

IS_WHOLE = bool(os.environ.get("S2SGRAD_WHOLE_CORPUS"))
ROWS = all_rows()
FILES = sorted((Path(__file__).parents[1] / "conformance" / "programs").glob("*.py"))
CASES = {f"{file.stem}.{name}": case for file in FILES for name, case in load(str(file)).items()}
SAMPLES = {"numpy": list(CASES)[::20], "cpu": [], "njit": []}


def jitted(function):
    @numba.njit
    def call(*args):
        return function(*args)

    def checked(*args):
        try:
            return call(*args)
        except numba.TypingError as error:
            if "in " + function.__name__ + ":" in str(error) or "pyobject" in str(error):
                raise sg.UnsupportedError(str(error).partition("\n")[2][:200]) from None
            raise
        except RuntimeError as error:
            if str(error).startswith("UnsupportedError: "):
                raise sg.UnsupportedError(str(error)) from None
            raise

    return checked


@pytest.mark.parametrize(
    ("route", "name"),
    [(route, name) for route, names in SAMPLES.items() for name in (CASES if IS_WHOLE else names)],
)
def test_program(route, name, tmp_path):
    case = CASES[name]
    live = sg.differentiate(case.function, wrt=case.wrt, target="numpy")
    for derivative in ("value_and_grad", None)[: 1 + (route == "numpy")]:
        theirs, ours = case.fresh_args(), case.fresh_args()
        reference = getattr(live, derivative) if derivative else live
        try:
            function = reference.with_options(target="numpy" if route == "numpy" else "cpu")
            function = jitted(function) if route == "njit" else exported(function, tmp_path, *ours)
            if case.raises:
                with pytest.raises(case.raises):
                    function(*ours)
                continue
            wanted, actual = reference(*theirs), function(*ours)
        except sg.UnsupportedError as refusal:
            if not IS_WHOLE:
                raise
            pytest.xfail(refusal.problem)
        tolerance = 1e-4 if is_single(case) else 1e-9
        assert_close(contents(actual), contents(wanted), tolerance)
        assert_close(contents(ours), contents(theirs), tolerance)


@pytest.mark.parametrize("row", ROWS if IS_WHOLE else ROWS[:1], ids=lambda row: row.name)
def test_library_function(row, tmp_path):
    arguments = row.arguments("strided")
    with warnings.catch_warnings(action="ignore"):
        wanted = loss_of(row, "numpy")[1].value_and_grad(*arguments)
    try:
        function = exported(loss_of(row, "cpu")[1].value_and_grad, tmp_path, *arguments)
    except sg.UnsupportedError as refusal:
        pytest.xfail(refusal.problem)
    assert_close(function(*arguments), wanted, 1e-9)
