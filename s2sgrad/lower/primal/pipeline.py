"""The order of the passes that come before differentiation."""

from s2sgrad.ir.nodes import Function
from s2sgrad.lower.primal.batches import batch_examples
from s2sgrad.lower.primal.contractions import form_products
from s2sgrad.lower.primal.ensembles import split_ensembles
from s2sgrad.lower.primal.masks import unpack_masks
from s2sgrad.lower.primal.strided_gathers import narrow_gathers
from s2sgrad.optimize.pipeline import and_clean_up, optimize, run_passes


def restate(function: Function) -> Function:
    function = and_clean_up(function, narrow_gathers, unpack_masks, form_products, batch_examples)
    split = run_passes(function, split_ensembles)
    return function if split is function else optimize(split, whole_arrays=False)
