"""Tells eigenvalues and singular values whether their vectors are in use: see `linalg.spectra`."""

from s2sgrad.ir.nodes import Function
from s2sgrad.primitives.linalg import spectra

_VALUES_OF = {
    spectra.eigenvectors: spectra.eigenvalues,
    spectra.singular_vectors: spectra.singular_values,
}


def pair_values_with_vectors(function: Function) -> Function:
    """Works in place, on a function without dead code."""
    ops = list(function.body.walk())
    for vectors, values in _VALUES_OF.items():
        users = [op for op in ops if op.primitive is vectors]
        # A backward loop reads its matrix from a tape, but keeps the line that it came from.
        matrices, lines = {op.operands[0] for op in users}, {op.origin.location for op in users}
        for op in ops:
            if op.primitive is values and (
                op.operands[0] in matrices or op.origin.location in lines
            ):
                op.attributes = op.attributes | {"with_vectors": True}
    return function
