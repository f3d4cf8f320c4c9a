"""Refuses a call whose arguments alias in a way that the compiled code rules out."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.numba_classes import identity, plain_class
from s2sgrad.signature.call import Call
from s2sgrad.signature.captures import Captures
from s2sgrad.signature.program import Program


def refuse_shared_containers(captures: Captures, call: Call) -> None:
    containers = [*call.containers, *(fetch(call) for fetch in captures.containers)]
    counts = Counter((plain_class(each), identity(each)) for each in containers)
    for (kind, _), count in counts.items():
        if count > 1 and kind in captures.changed_kinds:
            raise UnsupportedError(
                f"a {kind.__name__} is changed, and one can be reached in two ways",
                "Pass a copy for one of them.",
            )


def refuse_overlaps(program: Program, given: Sequence[Any], *, writes_back: bool) -> None:
    parameters, uses = program.function.parameters, program.uses
    for k in uses.row_major:
        if not given[k].flags.c_contiguous:
            raise UnsupportedError(
                f"{parameters[k].name} is not in row-major order, and a write depends on "
                "whether a reshape of it is a view or a copy",
                "Pass np.ascontiguousarray of it, or take a .copy() of the reshape.",
            )
    for k in uses.written:
        name = parameters[k].name
        for other in uses.arrays:
            if other != k and np.shares_memory(given[k], given[other]):
                raise UnsupportedError(
                    f"{name} is written to, and overlaps {parameters[other].name}",
                    "Pass a copy for one of them.",
                )
        if (given[k].flags.writeable or writes_back) and overlaps_itself(given[k]):
            raise UnsupportedError(
                f"{name} is written to, and its elements overlap one another", "Pass a copy."
            )


def overlaps_itself(array: Any) -> bool:
    """Elements are distinct if each stride clears the extent of all the shorter strides."""
    # Native calls compile this with Numba, so it keeps to plain loops.
    for axis in range(array.ndim):
        step, reach = abs(array.strides[axis]), array.itemsize
        for other in range(array.ndim):
            if (abs(array.strides[other]), other) < (step, axis):
                reach += abs(array.strides[other]) * (array.shape[other] - 1)
        if array.size and array.shape[axis] > 1 and step < reach:
            return True
    return False
