"""Compiles a long run of loops as several functions, and any other long run in stretches.

LLVM's loop passes and its register allocator take time quadratic in the loops of one function. Our
own sets of live variables would take time quadratic in its statements.
"""

import ast
import math
from collections.abc import Sequence

from llvmlite import ir
from numba.core import cgutils

from s2sgrad.backends.llvm.frames import Frame
from s2sgrad.backends.llvm.interrupts import Fuel
from s2sgrad.backends.llvm.liveness import Chunk, Liveness, Names, Stretch
from s2sgrad.backends.llvm.statements import Statements
from s2sgrad.backends.llvm.terms import Term, values_in, with_values
from s2sgrad.backends.llvm.utilities import POINTER

LOOPS_IN_CHUNK, STATEMENTS_IN_LOOP = 24, 30
# A shorter run stays whole, so that LLVM sees which of its arrays are apart.
FEWEST_CHUNKS = 3
STATEMENTS_IN_STRETCH = 100


def in_chunks(statements: Sequence[ast.stmt], liveness: Liveness) -> Sequence[ast.stmt]:
    weights = [_weight(each, liveness) for each in statements]
    if sum(weights) < FEWEST_CHUNKS * LOOPS_IN_CHUNK:
        return _in_stretches(statements)
    parts, room = list[ast.stmt](), 0
    for statement, loops in zip(statements, weights, strict=True):
        returns = any(isinstance(each, ast.Return) for each in ast.walk(statement))
        if returns or loops > LOOPS_IN_CHUNK or (room <= 0 and not loops):
            parts.append(statement)
            room = 0
            continue
        if room <= 0:
            chunk, room = Chunk([]), LOOPS_IN_CHUNK
            parts.append(chunk)
        chunk.body.append(statement)
        room -= loops
    return parts


def _weight(statement: ast.stmt, liveness: Liveness) -> int:
    """Its loops, where a long one counts as several."""
    length = len(statement.body) if isinstance(statement, ast.For | ast.While) else 0
    return liveness.of(statement).loops + length // STATEMENTS_IN_LOOP


def _in_stretches(statements: Sequence[ast.stmt]) -> Sequence[ast.stmt]:
    size = max(STATEMENTS_IN_STRETCH, math.isqrt(len(statements)))
    if len(statements) <= 2 * size:
        return statements
    return [Stretch(list(statements[k : k + size])) for k in range(0, len(statements), size)]


def run_stretch(outer: Statements, node: Stretch, live: Names) -> None:
    usage = outer.liveness.of(node)
    touched = usage.reads | usage.may_assign
    aside = {
        name: outer.variables.pop(name) for name in list(outer.variables) if name not in touched
    }
    outer.body(node.body, live & touched)
    outer.variables |= aside


def run_chunk(outer: Statements, node: Chunk, live: Names) -> None:
    """Compiles a chunk as a function, which shares the slots and the fuel of its caller."""
    builder, usage = outer.builder, outer.liveness.of(node)
    touched = usage.reads | usage.may_assign
    given = {name: outer.variables.pop(name) for name in sorted(touched & outer.variables.keys())}
    shared = outer.owners.borrowed + ([outer.fuel.stop, outer.fuel.tank] if outer.fuel else [])
    handed = list(dict.fromkeys(values_in(tuple(given.values())) + shared))

    frame = Frame(outer.context, builder.module, [each.type for each in handed])
    frame.function.attributes.add("noinline")
    inward = dict(zip(handed, frame.parameters, strict=True))
    frame.bridge.owners.share(outer.owners, inward)
    inner = outer.nested(frame.bridge)
    inner.variables = {name: with_values(term, inward) for name, term in given.items()}
    if outer.fuel:
        inner.fuel = Fuel(
            outer.context, inner.builder, inward[outer.fuel.stop], inward[outer.fuel.tank]
        )
    inner.body(node.body, live & touched)

    outward = dict(zip(frame.parameters, handed, strict=True))
    always_fails = inner.builder.block.is_terminated
    left: dict[str, Term] = {} if always_fails else inner.variables
    made = [each for each in dict.fromkeys(values_in(tuple(left.values()))) if each not in outward]
    layout = ir.LiteralStructType([each.type for each in made])
    if not always_fails:
        frame.give(made)
    results = cgutils.alloca_once(builder, layout)
    places = [builder.bitcast(results, POINTER), *builder.function.args[1:3]]
    status = builder.call(frame.function, [*places, *handed])
    if always_fails:
        builder.ret(status)
        return
    with builder.if_then(cgutils.is_not_null(builder, status), likely=False):
        builder.ret(status)
    for k, each in enumerate(made):
        outward[each] = builder.load(cgutils.gep_inbounds(builder, results, 0, k))
    outer.variables |= {name: with_values(term, outward) for name, term in left.items()}
