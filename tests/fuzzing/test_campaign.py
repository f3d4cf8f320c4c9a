"""A seeded slice of the random programs."""

import pytest
from hypothesis import assume
from support.fuzzing.judge import Judge
from support.fuzzing.writer import for_cases


@pytest.mark.parametrize(
    ("target", "count"),
    [
        ("numpy", 5),
        pytest.param("numpy", 40, marks=pytest.mark.slow),
        pytest.param("cpu", 5, marks=pytest.mark.slow),
        pytest.param("cuda", 5, marks=pytest.mark.slow),
    ],
)
def test_random_programs(target, count, monkeypatch):
    monkeypatch.setenv("S2SGRAD_CUDA_EMULATE", "1")
    outcomes = []

    @for_cases(count, number=count + len(target), statements=2, shrinks=False)
    def check(case):
        judge = Judge(case, target)
        assume(judge.is_fair())
        outcomes.append(judge.outcome())

    check()
    assert outcomes.count("passed") >= 0.8 * count


@pytest.mark.slow
@pytest.mark.parametrize(("target", "count"), [("numpy", 20), ("cpu", 4)])
def test_random_helpers(target, count, monkeypatch):
    monkeypatch.setenv("S2SGRAD_OUTLINE_ALL", "1")
    outcomes = []

    @for_cases(count, number=count, statements=2, shrinks=False, as_helper=True)
    def check(case):
        judge = Judge(case, target)
        assume(judge.is_fair())
        outcomes.append(judge.outcome(quick=True))

    check()
    assert outcomes.count("passed") >= 0.75 * count
