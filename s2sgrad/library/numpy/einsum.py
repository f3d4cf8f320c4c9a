"""Einstein summation, as a sequence of products of two arrays.

A label is an integer, in the order of its letter. Those of an ellipsis count down from -1, from
the right, so that they line up as broadcasting does.
"""

import itertools
import string
from typing import Any

import numpy as np

from s2sgrad.library.intrinsics import run_when_compiling
from s2sgrad.library.numpy.contraction import Labels, arranged, contracted, without
from s2sgrad.library.numpy.conversions import check_cast
from s2sgrad.library.numpy.strided import diagonal_view
from s2sgrad.library.registry import implements

_LETTERS = string.ascii_uppercase + string.ascii_lowercase


@implements(np.einsum)
def einsum(*operands: Any, dtype: Any = None, casting: str = "safe", optimize: Any = False) -> Any:
    """The order of the products is always chosen here, whatever `optimize` is."""
    if isinstance(operands[0], str):
        subscripts, given = operands[0], operands[1:]
    else:
        output = operands[-1] if len(operands) % 2 else None
        subscripts, given = _spelled(operands[1::2], output), operands[:-1:2]
    arrays = [np.asarray(each) for each in given]
    inputs, wanted = _parsed(subscripts, [each.ndim for each in arrays])
    pending = [_on_diagonals(each, labels) for each, labels in zip(arrays, inputs, strict=True)]
    if len(pending) == 1 and not without(pending[0][1], wanted):
        return arranged(*pending[0], wanted)[()]
    dtype = np.result_type(*arrays) if dtype is None else dtype
    for each in arrays:
        check_cast(each.dtype, dtype, casting)
    pending = [(np.asarray(each, dtype), labels) for each, labels in pending]
    for i, j, labels in _pairing([labels for _, labels in pending], wanted):
        product = contracted(*pending[i], *pending[j], labels)
        pending = [*pending[:i], *pending[i + 1 : j], *pending[j + 1 :], (product, labels)]
    return arranged(*pending[0], wanted)


def _on_diagonals(a: Any, labels: Labels) -> tuple[Any, Labels]:
    """A view in which no label repeats."""
    if not (repeat := _first_repeat(labels)):
        return a, labels
    i, j = repeat
    if a.shape[i] != a.shape[j]:
        raise ValueError("the axes of an operand that share a subscript must have one size")
    rest = labels[:i] + labels[i + 1 : j] + labels[j + 1 :]
    return _on_diagonals(diagonal_view(a, 0, i, j, True), (*rest, labels[i]))


@run_when_compiling
def _first_repeat(labels: Labels) -> tuple[int, int] | None:
    pairs = itertools.combinations(range(len(labels)), 2)
    return next(((i, j) for i, j in pairs if labels[i] == labels[j]), None)


@run_when_compiling
def _spelled(sublists: Any, output: Any) -> str:
    def term(sublist: Any) -> str:
        if any(each is not ... and each not in range(len(_LETTERS)) for each in sublist):
            raise ValueError(f"a subscript must be at least 0 and below {len(_LETTERS)}")
        return "".join("..." if each is ... else _LETTERS[each] for each in sublist)

    return ",".join(map(term, sublists)) + ("" if output is None else f"->{term(output)}")


@run_when_compiling
def _parsed(subscripts: str, ranks: list[int]) -> tuple[tuple[Labels, ...], Labels]:
    """The labels of each operand, and those of the result."""
    # NumPy checks the subscripts, on arrays of one element, and so gives the rank of the result.
    rank = np.einsum(subscripts, *(np.ones((1,) * each) for each in ranks)).ndim
    terms, arrow, output = subscripts.replace(" ", "").partition("->")
    if not arrow:
        output = "..." + "".join(each for each in _LETTERS if terms.count(each) == 1)
    return tuple(map(_labels, terms.split(","), ranks)), _labels(output, rank)


def _labels(term: str, rank: int) -> Labels:
    before, _, after = term.partition("...")
    ellipsis = range(len(before + after) - rank, 0)
    return (*map(_LETTERS.index, before), *ellipsis, *map(_LETTERS.index, after))


@run_when_compiling
def _pairing(inputs: list[Labels], wanted: Labels) -> list[tuple[int, int, Labels]]:
    """The order of the products. Each step removes two operands, and appends their product.

    Sizes are not known yet, so it takes the pair with the fewest loops, then the fewest axes left.
    """
    pending, steps = list(inputs), []

    def option(i: int, j: int) -> tuple[int, int, int, int, Labels, list[Labels]]:
        loops = tuple(dict.fromkeys(pending[i] + pending[j]))
        others = [each for k, each in enumerate(pending) if k not in (i, j)]
        needed = set(wanted).union(*others)
        kept = tuple(each for each in loops if each in needed) if others else wanted
        return len(loops), len(kept), i, j, kept, others

    while len(pending) > 1:
        pairs = itertools.combinations(range(len(pending)), 2)
        *_, i, j, kept, others = min(itertools.starmap(option, pairs))
        pending = [*others, kept]
        steps.append((i, j, kept))
    return steps
