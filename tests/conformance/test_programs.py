"""Whole programs against CPython and finite differences, to second order by both routes."""

from argparse import Namespace
from pathlib import Path

import pytest
from run_programs import CHECKS, load, run_case

PROGRAMS = Path(__file__).parent / "programs"

# These use what docs/supported.md lists as refused, and must be refused at their line.
REFUSED = {
    "add_at_accumulates_repeats",
    "asarray_aliases_while_array_and_astype_copy",
    "chained_targets_fill_and_diagonal_writes",
    "cumprod_with_zeros",
    "det_of_a_singular_matrix",
    "fortran_ordered_and_read_only_arguments",
    "logaddexp_at_a_tie_and_far_away",
    "one_broadcast_against_none",
    "paired_outer_and_triangular_index_arrays",
    "prod_with_a_zero",
    "sinc_at_zero",
    "ufuncs_with_out_into_views",
    "views_kept_in_a_list_see_later_writes",
    "write_through_permuted_and_inserted_axes",
}

CASES = [(path.name, name) for path in sorted(PROGRAMS.glob("*.py")) for name in load(str(path))]


@pytest.mark.parametrize(("file", "name"), CASES)
def test_program(file, name, target):
    options = Namespace(target=target, checks=",".join(CHECKS), timeout=600)
    fault = run_case(str(PROGRAMS / file), name, options)
    if name in REFUSED:
        assert str(fault).startswith("refused:")
    else:
        assert fault is None
