"""The order of the lowering passes, for each target."""

from collections.abc import Collection
from functools import partial

from s2sgrad.ir.nodes import Function
from s2sgrad.lower.arrays.expansion import expand_arrays, expand_copies
from s2sgrad.lower.arrays.fusion import fuse
from s2sgrad.lower.arrays.linalg import expand_matrix_operations
from s2sgrad.lower.arrays.products import add_in_place, batch_products
from s2sgrad.lower.arrays.sizes import resolve_sizes
from s2sgrad.lower.arrays.slice_sums import sum_slices
from s2sgrad.lower.batching.transform import batch_outer_loops
from s2sgrad.lower.callees import lower_callees
from s2sgrad.lower.cleanup.annotations import (
    minds_guards,
    remove_assumptions,
    remove_budget_checks,
    remove_markers,
)
from s2sgrad.lower.cleanup.custom_rules import remove_rules
from s2sgrad.lower.device.scheduling.arrays import restate_arrays
from s2sgrad.lower.device.scheduling.ensembles import batch_loops
from s2sgrad.lower.device.scheduling.fusion import fuse_nests
from s2sgrad.lower.device.scheduling.fusion_legality import Reach
from s2sgrad.lower.device.scheduling.grids import form_grids
from s2sgrad.lower.device.scheduling.long_totals import split_totals
from s2sgrad.lower.device.scheduling.pairs import gather_pairs
from s2sgrad.lower.device.scheduling.recomputing import recompute_arrays
from s2sgrad.lower.device.scheduling.stencils import gather_everywhere
from s2sgrad.lower.device.scheduling.teams import form_teams
from s2sgrad.lower.device.scheduling.thread_forms import economize_threads
from s2sgrad.lower.loops.dependence import run_upwards
from s2sgrad.lower.loops.fission import split_loops
from s2sgrad.lower.loops.index_sets import split_index_sets, unswitch
from s2sgrad.lower.loops.invariant_loads import hoist_masked_loads
from s2sgrad.lower.loops.parallelize import use_threads
from s2sgrad.lower.loops.promote_sums import promote_sums
from s2sgrad.lower.loops.short_loops import fix_short_lengths
from s2sgrad.lower.loops.skewing import skew_tables
from s2sgrad.lower.loops.stencil_1d import carry_stencils
from s2sgrad.lower.loops.stencil_gather import gather_stencils
from s2sgrad.lower.loops.vectorize import prepare_vectors
from s2sgrad.lower.loops.zero_cotangents import skip_zero_cotangents
from s2sgrad.lower.memory.buffer_hoisting import hoist_buffers
from s2sgrad.lower.memory.buffer_reuse import reuse_scratch
from s2sgrad.lower.memory.ownership import insert_copies
from s2sgrad.lower.numerics.exact_rounding import keep_exact_for_decisions, unfuse_before_decisions
from s2sgrad.lower.numerics.finite import check_finite, check_finite_on_device
from s2sgrad.lower.numerics.widening import widen_sums
from s2sgrad.lower.tuning import Tuning
from s2sgrad.optimize.dead_code import remove_dead_code
from s2sgrad.optimize.hoist_checks import hoist_checks
from s2sgrad.optimize.pipeline import Pass, and_clean_up, clean_up, run_passes
from s2sgrad.optimize.scalarize import scalarize
from s2sgrad.optimize.simplify import simplify
from s2sgrad.optimize.sink import sink
from s2sgrad.optimize.unroll import unroll


def lower(
    function: Function, target: str, writable: Collection[int], tuning: Tuning, *, guarded: bool
) -> Function:
    """Leaves `function` as it was. Only the parameters at `writable` may be written to."""

    def alone(function: Function, writable: Collection[int], tuning: Tuning) -> Function:
        return _lower_alone(function, target, writable, tuning, guarded=guarded)

    def settings(callee: Function) -> object:
        return target, guarded and minds_guards(callee)

    return lower_callees(alone(function, writable, tuning), alone, tuning, settings)


def _lower_alone(
    function: Function, target: str, writable: Collection[int], tuning: Tuning, *, guarded: bool
) -> Function:
    function = expand_matrix_operations(remove_rules(function), whole_arrays=target == "numpy")
    invert = target != "numpy" and tuning.may_invert
    function = remove_markers(function, guarded=guarded, invert=invert)
    if not tuning.checks_budget:
        function = remove_budget_checks(function)
    function = run_passes(function, remove_dead_code)
    if target == "cuda":
        return _for_device(run_passes(function, unfuse_before_decisions), tuning)
    function, own = run_passes(function, widen_sums), partial(insert_copies, writable=writable)
    if target == "numpy":
        function = run_passes(clean_up(function), remove_assumptions, remove_dead_code, own)
    else:
        function = _for_cpu(function, tuning, own)
    if tuning.checks_finite:
        threads = tuning.threads if tuning.is_large else 1
        function = run_passes(function, partial(check_finite, threads=threads))
    return function


def _size_resolver(tuning: Tuning, *, may_repeat: bool = False) -> Pass:
    example = tuning.example if tuning.is_large else None
    return partial(resolve_sizes, example=example, may_repeat=may_repeat)


def _and_simplify(function: Function, *passes: Pass) -> Function:
    changed = run_passes(function, *passes)
    return function if changed is function else run_passes(changed, simplify)


def _for_cpu(function: Function, tuning: Tuning, own: Pass) -> Function:
    def shown(function: Function) -> Function:
        if tuning.show_loops is not None:
            tuning.show_loops(function)
        return function

    filters = tuning.is_large and tuning.may_filter
    exact = partial(keep_exact_for_decisions, filters=filters)
    for step in unfuse_before_decisions, exact:
        function = run_passes(function, partial(step, is_compared=tuning.is_compared))
    function = run_passes(function, _size_resolver(tuning, may_repeat=tuning.may_filter))
    if tuning.is_large:
        function = _and_simplify(function, batch_products, sum_slices)
    # Rows, and sizes that turn out to be constants, may be small arrays.
    function = _and_simplify(function, add_in_place, fuse, scalarize, expand_arrays)
    if tuning.is_large and tuning.fixes_lengths and tuning.example is not None:
        function = run_passes(function, partial(fix_short_lengths, arguments=tuning.example))
    function = run_passes(function, shown, run_upwards)
    function = and_clean_up(function, gather_stencils)
    if tuning.is_large:
        split = run_passes(function, partial(split_index_sets, tuning=tuning))
        if split is not function:
            function = run_passes(split, simplify, hoist_checks)
        function = _and_simplify(function, unswitch, skip_zero_cotangents, sink, hoist_masked_loads)
    function = _and_simplify(function, carry_stencils, promote_sums)
    if tuning.is_large:
        threads = partial(use_threads, tuning=tuning)
        function = run_passes(function, skew_tables, shown, threads, shown, own, expand_copies)
        batched = run_passes(function, partial(batch_outer_loops, tuning=tuning))
        if batched is not function:
            function = run_passes(batched, simplify, carry_stencils, promote_sums, simplify)
        function = run_passes(function, split_loops, sink)
    function = run_passes(function, shown, own, expand_copies, reuse_scratch, remove_assumptions)
    return run_passes(function, remove_dead_code, hoist_buffers, own, prepare_vectors)


def _for_device(function: Function, tuning: Tuning) -> Function:
    """Does all but outline the kernels. No argument is written to."""
    sizes = _size_resolver(tuning)
    loops, totals = partial(expand_arrays, entirely=True), partial(promote_sums, at_any_depth=True)
    function = run_passes(function, sizes, restate_arrays, simplify, add_in_place, scalarize)
    function = run_passes(function, loops, simplify, gather_everywhere, totals, simplify)
    if tuning.checks_finite:
        function = run_passes(function, check_finite_on_device)
    function = run_passes(function, insert_copies, loops)
    batch, pairs, grids, split, teams = (
        partial(each, tuning=tuning)
        for each in (batch_loops, gather_pairs, form_grids, split_totals, form_teams)
    )

    def merged(function: Function, *reaches: Reach) -> Function:
        for reach in reaches:
            function = run_passes(fuse_nests(function, tuning, reach), simplify)
        return function

    function = merged(function, Reach.SAME_BOX)
    while (batched := run_passes(function, batch)) is not function:
        function = merged(run_passes(batched, unroll, scalarize, loops, simplify), Reach.SAME_BOX)
    function = run_passes(recompute_arrays(function), insert_copies, loops)
    function = merged(function, Reach.SAME_BOX, Reach.WITH_COPIES)
    function = run_passes(function, insert_copies, loops)
    function = and_clean_up(merged(function, Reach.NEAR_BOXES, Reach.ROWS, Reach.SAME_BOX), pairs)
    function = run_passes(function, grids, totals, simplify, split, simplify, economize_threads)
    function = run_passes(function, insert_copies, remove_assumptions, remove_dead_code)
    return run_passes(function, hoist_buffers, insert_copies, teams)
