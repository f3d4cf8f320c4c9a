"""The sample of tests that CI runs rotates through all of them."""

import pytest
from support.tiers import SHARES, TURNS, tier_of


@pytest.mark.parametrize("first", [0, 5, 1234])
def test_any_run_of_commits_covers_every_case(first):
    tests = [key.replace("*", "test_any") for key in SHARES]
    for case in [*tests, *(f"{test}[{k}]" for test in tests for k in range(40))]:
        tiers = {tier_of(f"tests/{case}", turn) for turn in range(first, first + TURNS)}
        assert tiers != {"exhaustive"}


def test_the_quick_tests_are_the_same_for_every_commit():
    cases = [f"tests/library/test_any.py::test_any[{k}]" for k in range(200)]
    quick = {tuple(x for x in cases if tier_of(x, turn) == "quick") for turn in range(TURNS)}
    assert len(quick) == 1
    assert 0 < len(quick.pop()) < 50
