"""Compiles loops, which spend fuel so that they can be interrupted: see `interrupts`."""

import ast
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from s2sgrad.backends.interface import EMITTED
from s2sgrad.backends.llvm import interrupts, outlining
from s2sgrad.backends.llvm.bridge import Bridge
from s2sgrad.backends.llvm.liveness import Chunk, Names, Stretch
from s2sgrad.backends.llvm.ranges import vrange
from s2sgrad.backends.llvm.statements import Statements
from s2sgrad.backends.llvm.terms import Array, Native, OutsideSubset, Term
from s2sgrad.backends.llvm.utilities import (
    INT64,
    SERIAL_HINTS,
    Distinct,
    annotate_loop,
    is_negative,
    vector_hints,
)

# For a range whose loop calls kernels, as `prange` does: the function that compiles the loop. The
# range's own module adds it, because a module that defines kernels has to import this one.
LOOP_COMPILERS: dict[Any, Callable[[Statements, ast.For, str, Names], dict[str, Term]]] = {}


class Loops(Statements):
    def __init__(self, bridge: Bridge, namespace: Mapping[str, Any]) -> None:
        super().__init__(bridge, namespace)
        self.calls_on_arrays = 0

    def _call(self, function: Any, arguments: tuple[Term, ...]) -> Term:
        result = super()._call(function, arguments)
        # An emitted function that may take long keeps watch itself.
        is_emitted = hasattr(function, "py_func") and function.py_func.__globals__.get(EMITTED)
        if self.fuel and function not in (len, np.empty) and not is_emitted:
            arrays = [each for each in (*arguments, result) if isinstance(each, Array)]
            self.fuel.spend_on(arrays)
            self.calls_on_arrays += bool(arrays)
        return result

    def body(self, statements: Sequence[ast.stmt], after: Names) -> None:
        super().body(outlining.in_chunks(statements, self.liveness), after)

    def run_chunk(self, node: Chunk, live: Names) -> None:
        outlining.run_chunk(self, node, live)

    def run_stretch(self, node: Stretch, live: Names) -> None:
        outlining.run_stretch(self, node, live)

    def run_while(self, node: ast.While, live: Names) -> None:
        def run(statements: Sequence[ast.stmt], head: Names) -> None:
            self.body(statements, head)
            self._pay_for_pass(node)

        self._loop(node, live, lambda: self.truth(self.visit(node.test)), run, SERIAL_HINTS)

    def _pay_for_pass(self, loop: ast.For | ast.While) -> None:
        if self.fuel and not self.builder.block.is_terminated:
            self.fuel.spend(INT64(interrupts.cost_of_pass(loop)))
            self.fuel.check()

    def run_for(self, node: ast.For, live: Names) -> dict[str, Term]:
        call = node.iter if isinstance(node.iter, ast.Call) else None
        kind = call and getattr(self.visit(call.func), "object", None)
        if call is None or kind not in (range, vrange, *LOOP_COMPILERS):
            raise OutsideSubset("a loop over more than a range")
        if not isinstance(node.target, ast.Name) or node.target.id in live:
            raise OutsideSubset("a counter that outlives its loop")
        if kind in LOOP_COMPILERS:
            return LOOP_COMPILERS[kind](self, node, node.target.id, live)
        self.count(node, node.target.id, kind, self.all(call.args), live)
        return {}

    def count(
        self, node: ast.For, name: str, kind: Any, bounds: tuple[Term, ...], live: Names
    ) -> None:
        builder, arrays = self.builder, self.arrays
        start, stop = [INT64(0), *arrays.integers(bounds[:2])][-2:]
        (step,) = arrays.integers(bounds[2:]) or [INT64(1)]
        hidden, hints = f"{name}.{node.lineno}", SERIAL_HINTS
        self.variables[hidden] = Native(start, types.int64)
        outside = arrays.access_group
        if kind is vrange:
            hints = vector_hints(sum(isinstance(each, ast.Subscript) for each in ast.walk(node)))
            arrays.access_group = hints["parallel_accesses"] = Distinct(builder.module)

        is_innermost, calls = self.liveness.of(node).loops == 1, self.calls_on_arrays
        passes = partial(self._passes, hidden, step)

        def run(statements: Sequence[ast.stmt], head: Names) -> None:
            counter = self.variables[name] = self.variables.pop(hidden)
            self.body(statements, head)
            if kind is range and (not is_innermost or self.calls_on_arrays > calls):
                self._pay_for_pass(node)
            if not builder.block.is_terminated:
                following = builder.add(self.bridge.packed(counter), step, flags=["nsw"])
                self.variables[hidden] = Native(following, types.int64)

        def run_until(end: Any, live: Names) -> None:
            self._loop(node, live, partial(self._precedes, hidden, step, end), run, hints, hidden)

        # An innermost loop spends its fuel in advance: a second exit would stop it vectorising.
        cost = interrupts.cost_of_pass(node)
        most = INT64(interrupts.FULL_TANK // cost + 1)

        def run_strip(_: Sequence[ast.stmt], head: Names) -> None:
            assert self.fuel is not None
            is_last = builder.icmp_unsigned("<", passes(stop), most)
            far = builder.add(self.bridge.packed(self.variables[hidden]), builder.mul(most, step))
            self.fuel.spend(builder.mul(builder.select(is_last, passes(stop), most), INT64(cost)))
            run_until(builder.select(is_last, stop, far), head)
            self.fuel.check()

        is_short = all(isinstance(x, ir.Constant) and abs(x.constant) < 1000 for x in (start, stop))
        if not (self.fuel and is_innermost):
            run_until(stop, live)
        elif is_short or interrupts.sweeps_an_array(node, name):
            self.fuel.spend(builder.mul(passes(stop), INT64(cost)))
            run_until(stop, live)
        else:
            remains = partial(self._precedes, hidden, step, stop)
            self._loop(node, live, remains, run_strip, SERIAL_HINTS, hidden)
        arrays.access_group = outside

    def _precedes(self, counter: str, step: Any, end: Any) -> Any:
        value = self.bridge.packed(self.variables[counter])
        return self.builder.icmp_signed(">" if is_negative(step) else "<", value, end)

    def _passes(self, counter: str, step: Any, end: Any) -> Any:
        """How many whole steps are left before `end`."""
        builder, value = self.builder, self.bridge.packed(self.variables[counter])
        whole = builder.sdiv(builder.sub(end, value), step)
        return builder.select(self._precedes(counter, step, end), whole, INT64(0))

    def _loop(
        self,
        node: ast.For | ast.While,
        live: Names,
        test: Callable[[], Any],
        run: Callable[[Sequence[ast.stmt], Names], None],
        hints: dict[str, Any],
        *counters: str,
    ) -> None:
        builder, usage = self.builder, self.liveness.of(node)
        needed = live | self.liveness.read_by_passes(node)
        self.assign({}, needed.union(counters))
        changing = sorted(usage.may_assign.union(counters) & self.variables.keys())
        entry, (head, body, end) = builder.block, (builder.append_basic_block() for _ in range(3))
        builder.position_at_end(head)
        firsts = [self.variables[name] for name in changing]
        phis = [self._phi(term, self.bridge.unified([term])) for term in firsts]
        with builder.goto_block(entry):
            for phi, first in zip(phis, firsts, strict=True):
                self._feed(phi, first)
            builder.branch(head)
        at_head = self.variables = self.variables | dict(zip(changing, phis, strict=True))
        condition = test()
        self.owners.hand_over([], [])
        builder.cbranch(condition, body, end)
        builder.position_at_end(body)
        self.variables = dict(at_head)
        run(node.body, needed & at_head.keys())
        if not builder.block.is_terminated:
            for phi, name in zip(phis, changing, strict=True):
                self._feed(phi, self.variables[name])
            annotate_loop(builder.branch(head), hints)
        builder.position_at_end(end)
        self.variables = at_head
