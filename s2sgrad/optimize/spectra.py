"""Marks eigenvalues and singular values whose vectors are used too, and says how many are read.

    w = eigenvalues(a)                  w = eigenvalues(a; beside_vectors='some')
    v = eigenvectors(a)         ->      v = eigenvectors(a)
    return w[0], v                      return w[0], v

Marked values come from the same LAPACK call as their vectors. `primitives.linalg.spectra` also
uses the mark to decide whether a repeated value has a derivative.
"""

import math

from s2sgrad.ir.dataflow import users
from s2sgrad.ir.nodes import Block, Function, Op, Value, known
from s2sgrad.primitives.indexing import index
from s2sgrad.primitives.linalg import spectra

_VALUES_OF = {
    spectra.eigenvectors: spectra.eigenvalues,
    spectra.singular_vectors: spectra.singular_values,
}


def pair_values_with_vectors(function: Function) -> Function:
    """Works in place, on a function without dead code."""
    ops, readers = list(function.body.walk()), users(function.body)
    for vectors, values in _VALUES_OF.items():
        used = [op for op in ops if op.primitive is vectors]
        # A backward loop reads its matrix from a tape, but keeps the line that it came from.
        matrices, lines = {op.operands[0] for op in used}, {op.origin.location for op in used}
        for op in (op for op in ops if op.primitive is values):
            if op.operands[0] in matrices or op.origin.location in lines:
                use = "all" if _reads_all(op.result, readers[op.result]) else "some"
                op.attributes = op.attributes | {"beside_vectors": use}
    return function


def _reads_all(vector: Value, readers: list[Op | Block]) -> bool:
    parts = sum(isinstance(each, Op) and each.primitive is index for each in readers)
    return parts >= (known(vector.shape[0]) or math.inf) or any(map(_takes_whole, readers))


def _takes_whole(reader: Op | Block) -> bool:
    if isinstance(reader, Block):
        return True
    passes_derivative = reader.primitive.differentiable and any(v.is_float for v in reader.results)
    return passes_derivative and reader.primitive is not index
