"""Each pass by itself, on the cases in this folder. `support.pass_cases` describes their files."""

from pathlib import Path

import pytest
from support.pass_cases import FOLDER, cases_in, check

import s2sgrad

PACKAGE = Path(s2sgrad.__file__).parent
# Analyses and parts of passes, which the cases of those passes cover.
NOT_PASSES = {
    "lower/arrays/fusion_groups",
    "lower/arrays/inlined_arrays",
    "lower/arrays/matrix_views",
    "lower/arrays/rows",
    "lower/batching/costs",
    "lower/batching/divergence",
    "lower/batching/lockstep",
    "lower/device/kernels/kernel_body",
    "lower/device/kernels/launches",
    "lower/device/kernels/placement",
    "lower/device/kernels/scratch",
    "lower/device/kernels/team_body",
    "lower/device/notes",
    "lower/device/scheduling/fusion_legality",
    "lower/device/scheduling/nests",
    "lower/device/scheduling/totals",
    "lower/estimates",
    "lower/loops/strip_mining",
    "lower/primal/inspector",
    "lower/tuning",
    "optimize/chains",
    "optimize/conditions",
    "optimize/element_ranges",
    "optimize/examples",
}
MODULES = sorted(
    path.relative_to(PACKAGE).with_suffix("").as_posix()
    for folder in ("lower", "optimize")
    for path in (PACKAGE / folder).rglob("[!_]*.py")
)


@pytest.mark.parametrize(
    "case", [each for path in sorted(FOLDER.rglob("*.ir")) for each in cases_in(path)], ids=str
)
def test_case(case):
    check(case)


@pytest.mark.parametrize("module", [each for each in MODULES if each not in NOT_PASSES])
def test_a_pass_has_a_case_that_it_changes_and_one_that_it_leaves(module):
    assert {case.expects_change for case in cases_in(FOLDER / f"{module}.ir")} == {True, False}
