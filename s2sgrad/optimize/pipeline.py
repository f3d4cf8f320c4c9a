"""The order of the optimiser's passes, and how any pass is run."""

from collections.abc import Callable
from functools import partial

from s2sgrad.core.progress import phase
from s2sgrad.ir.calls import calls_in
from s2sgrad.ir.nodes import Function
from s2sgrad.ir.verifier import is_verifying, verify
from s2sgrad.optimize.appends import reserve_ahead
from s2sgrad.optimize.choices import split_choices
from s2sgrad.optimize.dead_code import remove_dead_code
from s2sgrad.optimize.hoist_checks import hoist_checks
from s2sgrad.optimize.induction import replace_inductions
from s2sgrad.optimize.inlining import inline_calls, is_small_module
from s2sgrad.optimize.linear_tables import compute_tables
from s2sgrad.optimize.narrow_ranges import narrow_ranges
from s2sgrad.optimize.rolls import recognize_rolls
from s2sgrad.optimize.scalarize import scalarize
from s2sgrad.optimize.signatures import optimize_module
from s2sgrad.optimize.simplify import simplify
from s2sgrad.optimize.sink import sink
from s2sgrad.optimize.spectra import pair_values_with_vectors
from s2sgrad.optimize.unroll import unroll

Pass = Callable[[Function], Function]

# One round exposes work for the next. Real programs reach a fixed point in two or three.
_MOST_ROUNDS = 8


def run_passes(function: Function, *passes: Pass) -> Function:
    """Run each pass. With S2SGRAD_VERIFY set, verify every step.

    A pass that builds a new function may leave dead code, which is removed here. A pass that works
    in place, or finds nothing to rewrite, gives back its argument.
    """
    checking = is_verifying()
    for step in passes:
        before, function = function, step(function)
        if checking:
            verify(function)
        if function is not before:
            remove_dead_code(function)
    return function


def clean_up(function: Function) -> Function:
    """Simplify until the function stops shrinking."""
    function = run_passes(function, remove_dead_code)
    for _ in range(_MOST_ROUNDS):
        size = function.size()
        function = run_passes(function, simplify)
        if function.size() >= size:
            break
    return function


def and_clean_up(function: Function, *passes: Pass) -> Function:
    """Run passes that never work in place, and simplify if one of them builds a new function."""
    changed = run_passes(function, *passes)
    return function if changed is function else clean_up(changed)


@phase("optimising")
def optimize(function: Function, *, whole_arrays: bool) -> Function:
    """`whole_arrays` is for a target that runs array operations faster than scalar ones."""
    alone = partial(_optimize_alone, whole_arrays=whole_arrays)
    if calls_in(function) and not is_small_module(function):
        return optimize_module(function, alone, splits=not whole_arrays)
    return alone(inline_calls(function))


def _count_in_loops(function: Function) -> Function:
    """Each round takes one more level of loops."""
    for _ in range(_MOST_ROUNDS):
        before = function
        for step in replace_inductions, reserve_ahead, compute_tables:
            function = and_clean_up(function, step)
        if function is before:
            break
    return function


def _optimize_alone(function: Function, *, whole_arrays: bool) -> Function:
    function = _count_in_loops(clean_up(function))
    function = and_clean_up(and_clean_up(function, split_choices), narrow_ranges)
    if not whole_arrays:
        function = and_clean_up(function, unroll, recognize_rolls, scalarize)
    return run_passes(and_clean_up(function, hoist_checks), sink, pair_values_with_vectors)
