"""A loop whose parts run on several threads, each with its own copy of each total."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import callconv, cgutils
from numba.extending import intrinsic

from s2sgrad.backends.llvm.failures import pass_on_failure
from s2sgrad.backends.llvm.tasks import WORDS, add_share, launch
from s2sgrad.backends.llvm.utilities import INT32, INT64, POINTER, internal_function
from s2sgrad.core.options import MOST_THREADS
from s2sgrad.deploy.standalone.compiling import kernel
from s2sgrad.deploy.standalone.linking import shared_array
from s2sgrad.deploy.standalone.memory import empty

shared_array("workers", WORDS)


@intrinsic
def run_parts(context: Any, body: Any, parts: Any, arguments: Any) -> Any:
    """Runs `body(part, *arguments)` for each part, and raises the first part's failure."""
    arguments = types.BaseTuple.from_types(list(map(types.unliteral, arguments)))
    each_part = _compiled(body.dispatcher, types.intp, *arguments)
    launcher = _compiled(launch, types.intp, types.intp, types.intp)

    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        context.add_linking_libs([each_part.library, launcher.library])
        outcome = ir.LiteralStructType([INT32, callconv.excinfo_ptr_t])
        outcomes = cgutils.alloca_once(builder, outcome, size=MOST_THREADS)
        handed = cgutils.make_anonymous_struct(builder, [operands[2], outcomes])
        closure = cgutils.alloca_once_value(builder, handed)
        task = _task(context, builder.module, each_part, closure.type)
        given = [builder.ptrtoint(task, INT64), builder.ptrtoint(closure, INT64), operands[1]]
        context.call_internal(builder, launcher.fndesc, launcher.signature, given)
        pass_on_failure(builder, outcomes, operands[1])
        return context.get_dummy_value()

    return types.void(body, types.intp, arguments), generate


def _compiled(dispatcher: Any, *kinds: Any) -> Any:
    dispatcher.compile(kinds)
    return dispatcher.overloads[kinds]


def _task(context: Any, module: Any, body: Any, closure_type: Any) -> Any:
    """The C function that a worker calls with the closure and its part."""
    builder = internal_function(module, "task", INT64, [closure_type, INT64])
    closure, part = builder.function.args
    handed, outcomes = cgutils.unpack_tuple(builder, builder.load(closure), 2)
    kinds = body.signature.args[1:]
    # The caller keeps the arrays alive, and threads would fight over their counts of references.
    arguments = [
        builder.insert_value(each, POINTER(None), 0) if isinstance(kind, types.Array) else each
        for each, kind in zip(cgutils.unpack_tuple(builder, handed, len(kinds)), kinds, strict=True)
    ]
    status, _ = context.call_internal_no_propagate(
        builder, body.fndesc, body.signature, [part, *arguments]
    )
    code = builder.select(status.is_error, status.code, INT32(0))
    outcome = cgutils.make_anonymous_struct(builder, [code, status.excinfoptr])
    builder.store(outcome, builder.gep(outcomes, [part]))
    builder.ret(INT64(0))
    return builder.function


@kernel()
def for_each_part(number: Any, parts: int, is_sum: bool) -> Any:
    """Each part's starting value of a total. For a sum, all but the first start from zero."""
    numbers = empty(parts, np.asarray(number).dtype)
    for part in range(parts):
        numbers[part] = 0 if part and is_sum else number
    return numbers


@kernel()
def room_for_copies(array: Any, parts: int) -> Any:
    return empty((parts - 1, array.size), array.dtype)


@kernel()
def own_copy(array: Any, copies: Any, part: int) -> Any:
    """The first part has the array itself, and the others have zeros."""
    if part == 0:
        return array
    for k in range(array.size):
        copies[part - 1, k] = 0
    return copies[part - 1].reshape(array.shape)


@kernel()
def add_copies(part: int, array: Any, copies: Any) -> None:
    add_share(array.reshape(array.size), copies, part)
