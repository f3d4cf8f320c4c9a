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
    "boolean_masks_read_and_write",
    "chained_indexing_writes_only_through_slices",
    "chained_targets_fill_and_diagonal_writes",
    "cumprod_with_zeros",
    "det_of_a_singular_matrix",
    "flatten_and_transposed_reshape_copy",
    "fortran_ordered_and_read_only_arguments",
    "gather_with_repeats",
    "gather_with_repeats_is_a_copy",
    "index_arrays_separated_by_a_slice",
    "infinity_overwritten_under_a_mask",
    "logaddexp_at_a_tie_and_far_away",
    "one_broadcast_against_none",
    "paired_outer_and_triangular_index_arrays",
    "prod_with_a_zero",
    "reshape_and_ravel_share_memory",
    "scatter_with_repeats",
    "scatter_with_repeats_keeps_the_last",
    "sinc_at_zero",
    "slices_clipped_empty_and_kept_in_variables",
    "ufunc_with_out_and_where",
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
