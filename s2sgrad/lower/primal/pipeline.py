"""The order of the passes that come before differentiation."""

from s2sgrad.ir.nodes import Function
from s2sgrad.lower.primal.batches import batch_examples
from s2sgrad.lower.primal.contractions import form_products
from s2sgrad.lower.primal.distribution import distribute_loops
from s2sgrad.lower.primal.ensembles import split_ensembles
from s2sgrad.lower.primal.masks import unpack_masks
from s2sgrad.lower.primal.privatization import privatize_workspaces
from s2sgrad.lower.primal.strided_gathers import narrow_gathers
from s2sgrad.optimize.pipeline import and_clean_up, optimize, run_passes


def restate(function: Function, *, may_guess: bool, may_buffer: bool) -> Function:
    """`may_guess`: code may raise `OtherSizesError`. `may_buffer`: no budget limits its memory."""
    function = and_clean_up(function, narrow_gathers, unpack_masks, form_products, batch_examples)
    if may_guess:
        function = and_clean_up(function, privatize_workspaces)
    if may_buffer:
        function = and_clean_up(function, distribute_loops)
    split = run_passes(function, split_ensembles)
    return function if split is function else optimize(split, whole_arrays=False)
