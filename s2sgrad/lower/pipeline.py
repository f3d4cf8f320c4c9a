"""The last passes before source is emitted, for each target."""

from collections.abc import Collection
from functools import partial

from s2sgrad.ir.nodes import Function
from s2sgrad.lower.buffers import hoist_buffers
from s2sgrad.lower.carries import carry_stencils
from s2sgrad.lower.dependence import run_upwards
from s2sgrad.lower.gathers import gather_stencils
from s2sgrad.lower.loops import expand_arrays
from s2sgrad.lower.markers import remove_assumptions, remove_markers
from s2sgrad.lower.matrices import expand_matrix_operations
from s2sgrad.lower.ownership import insert_copies
from s2sgrad.lower.scratch import reuse_scratch
from s2sgrad.lower.vectors import prepare_vectors
from s2sgrad.optimize.pipeline import run_passes, settle
from s2sgrad.optimize.simplify import simplify


def lower(function: Function, target: str, writable: Collection[int], *, guarded: bool) -> Function:
    """Leaves `function` as it was."""
    own = partial(insert_copies, writable=writable)
    function = expand_matrix_operations(function, whole_arrays=target == "numpy")
    function = settle(remove_markers(function, guarded=guarded, invert=target != "numpy"))
    if target == "numpy":
        return run_passes(function, remove_assumptions, own)
    function = run_passes(function, expand_arrays, simplify, run_upwards)
    function = run_passes(function, gather_stencils, simplify, carry_stencils, simplify)
    function = run_passes(function, own, expand_arrays, reuse_scratch, remove_assumptions)
    return run_passes(function, hoist_buffers, own, prepare_vectors)
