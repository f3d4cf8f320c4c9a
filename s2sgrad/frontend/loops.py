"""`for` and `while`.

The types of the variables at the top of a loop depend on its body. So the body is translated
from a guess, and again if it ends in a state that the guess does not cover.
"""

from collections.abc import Callable
from typing import Any

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.frontend import jumps
from s2sgrad.frontend.branches import branch, forget_all_but
from s2sgrad.frontend.context import Context, StartOver, Unreachable
from s2sgrad.frontend.holes import Edge, Key
from s2sgrad.frontend.iteration import elements
from s2sgrad.frontend.merge import Merge
from s2sgrad.frontend.operands import truth
from s2sgrad.frontend.state import State
from s2sgrad.frontend.syntax import Node, assigned_names, breaks, returns, written_names
from s2sgrad.frontend.values import Array, Cell, Elements, Number, number, number_type
from s2sgrad.ir.builder import Scope
from s2sgrad.ir.nodes import BOOL, FALSE, INT, ZERO, Type, Value, const, known
from s2sgrad.ir.regions import FOR, WHILE

MOST_ROUNDS = 12

_NO_FIRST_PASS = (
    "this loop turns a number into an array, but it did not run",
    "Start from an array of the final shape, such as np.zeros(n).",
)


def for_loop(cx: Context, node: Node, iterable: Any, assign: Callable[[Any], None]) -> None:
    source = elements(cx, iterable)
    count, span = known(source.count), source.as_range
    descends = False
    ends: tuple[Value, Value] = ZERO, source.count
    if span is not None:
        descends = known(span.step) == -1
        ends = (span.stop + 1, span.start + 1) if descends else (span.start, span.stop)

    def run_pass(counter: Value) -> None:
        is_countable = count is not None
        cx.countable_loops += [(node, counter, count)] * is_countable
        try:
            assign(source.at(counter) if span is None else number(counter, weak=True))
            _body(cx, node)
        finally:
            del cx.countable_loops[len(cx.countable_loops) - is_countable :]

    if source.most is not None or (node in cx.findings.unrolled and count is not None):
        _unrolled(cx, node, source, assign)
        return _finish(cx, node)
    if node in cx.findings.peeled:
        start, stop = ends
        cx.require_supported(start < stop, *_NO_FIRST_PASS)
        run_pass(stop - 1 if descends else start)
        ends = (start, stop - 1) if descends else (start + 1, stop)
    loop = _stoppable_for if breaks(node.body) or returns(node.body) else _plain_for
    loop(cx, node, ends, descends, run_pass)
    return _finish(cx, node)


def _body(cx: Context, node: Node) -> None:
    jumps.clear(cx)
    cx.frame.loops.append(node)
    try:
        cx.execute(node.body)
    finally:
        cx.frame.loops.pop()
    cx.set(jumps.SKIPPING, False)
    forget_all_but(cx, cx.frame.definition.live_in_loop[node])


def _finish(cx: Context, node: Node) -> None:
    def stopped() -> None:
        jumps.leave_loop(cx)
        forget_all_but(cx, cx.frame.definition.live_after[node])

    def ran_out() -> None:
        jumps.clear(cx)
        cx.execute(node.orelse)
        forget_all_but(cx, cx.frame.definition.live_after[node] | jumps.live_at_target(cx))

    if node.orelse:
        branch(cx, jumps.flag(cx, jumps.STOPPED), stopped, ran_out)
    else:
        jumps.leave_loop(cx)


def _unrolled(cx: Context, node: Node, source: Elements, assign: Callable[[Any], None]) -> None:
    def run_pass(k: int) -> None:
        assign(source.at(const(k)))
        _body(cx, node)

    for k in range(known(source.count) if source.most is None else source.most):
        runs = ~jumps.flag(cx, jumps.STOPPED) & (source.count > k)
        branch(cx, runs, lambda k=k: run_pass(k), lambda: None)  # type: ignore[misc]


def _plain_for(
    cx: Context,
    node: Node,
    ends: tuple[Value, Value],
    descends: bool,
    run_pass: Callable[[Value], None],
) -> None:
    def body() -> list[Value]:
        run_pass(cx.b.block.parameters[0])
        return []

    if cx.b.facts.truth(ends[0] < ends[1]) is not False:
        loop = _Loop(cx, node)
        scope = loop.settle(lambda: cx.b.counter(*ends), body)
        loop.close(cx.b.region(FOR, [*ends, *loop.inputs()], [scope], reverse=descends).results)


def _stoppable_for(
    cx: Context,
    node: Node,
    ends: tuple[Value, Value],
    descends: bool,
    run_pass: Callable[[Value], None],
) -> None:
    b, (start, stop) = cx.b, ends

    def begin() -> None:
        b.parameter(Type(BOOL), "running")
        b.learn_range(b.parameter(Type(INT)), start, stop)

    def body() -> list[Value]:
        counter = b.block.parameters[1]
        run_pass(counter)
        following = counter - 1 if descends else counter + 1
        remains = following >= start if descends else following < stop
        return [remains & ~jumps.flag(cx, jumps.STOPPED), following]

    runs = (start < stop) & ~jumps.flag(cx, jumps.STOPPED)
    if b.facts.truth(runs) is not False:
        loop = _Loop(cx, node)
        scope = loop.settle(begin, body)
        operands = [runs, stop - 1 if descends else start, *loop.inputs()]
        loop.close(b.region(WHILE, operands, [scope]).results)


def while_loop(cx: Context, node: Node) -> None:
    def test() -> Any:
        with cx.at(node.test):
            return number(cx.condition(node.test), weak=True)

    def body() -> list[Value]:
        _body(cx, node)
        return [truth(cx, branch(cx, jumps.flag(cx, jumps.STOPPED), lambda: False, test))]

    runs = truth(cx, test())
    if node in cx.findings.peeled:
        cx.require_supported(runs, *_NO_FIRST_PASS)
        (runs,) = body()
    if runs is not FALSE:
        loop = _Loop(cx, node)
        scope = loop.settle(lambda: cx.b.parameter(Type(BOOL), "running"), body)
        loop.close(cx.b.region(WHILE, [runs, *loop.inputs()], [scope]).results)
    if getattr(node.test, "value", None) in (True, 1) and not breaks(node.body):
        if not returns(node.body):
            cx.fail(AssertionError, "unreachable")
        cx.set(jumps.RETURNED, True)
    _finish(cx, node)


class _Loop:
    def __init__(self, cx: Context, node: Node) -> None:
        forget_all_but(cx, cx.frame.definition.live_in_loop[node])
        self.cx, self.node, self.entry = cx, node, cx.state
        self.edges = [Edge(self.entry, cx.b.facts), Edge(_guess(cx, node), cx.b.facts)]
        self.joins: dict[Key, Cell] = {}
        self.merge = Merge(cx.b, self.entry, self.edges, self.joins)
        self.keys: list[Key] = []

    def settle(self, begin: Callable[[], object], body: Callable[[], list[Value]]) -> Scope:
        """`begin` adds the loop's own parameters, and `body` gives the values that follow them."""
        cx, b = self.cx, self.cx.b
        for _ in range(MOST_ROUNDS):
            scope, guess = b.scope(repeats=True), self.merge
            self.keys = list(guess.holes)
            with b.inside(scope):
                begin()
                own = list(scope.block.parameters)
                holes = {
                    key: b.parameter(h.kind, h.name, h.sizes) for key, h in guess.holes.items()
                }
                cx.state = guess.state(holes)
                try:
                    steering = body()
                except Unreachable:
                    scope.block.yields = scope.block.parameters[own[0].dtype == INT :]
                    return scope
            self.peel_if_needed()
            self.edges = [*self.edges, Edge(cx.state, scope.facts)]
            self.merge = Merge(b, self.entry, self.edges, self.joins)
            if self.merge.decisions == guess.decisions:
                with b.inside(scope):
                    scope.block.yields = steering + self.merge.feed(-1, self.keys)
                return scope
        raise UnsupportedError(
            "the variables of this loop never settle on one type and rank",
            "Give each variable its final type before the loop.",
        )

    def peel_if_needed(self) -> None:
        """`total = 0`, then `total += row`: only the later passes have types that repeat."""
        after, peeled = self.cx.state.variables, self.cx.findings.peeled
        for key, before in self.entry.variables.items():
            if (
                number_type(before)
                and isinstance(after.get(key), Array)
                and self.node not in peeled
            ):
                peeled.add(self.node)
                raise StartOver

    def inputs(self) -> list[Value]:
        return self.merge.feed(0, self.keys)

    def close(self, results: list[Value]) -> None:
        own = len(results) - len(self.keys)
        self.cx.state = self.merge.state(dict(zip(self.keys, results[own:], strict=True)))


def _guess(cx: Context, node: Node) -> State:
    """A state in which what the loop visibly assigns has changed. Most loops need no other."""
    state = cx.state.copy()
    for name in assigned_names([node]) & cx.frame.definition.locals:
        thing = state.variables.get((cx.frame, name))
        if (kind := number_type(thing)) is not None:
            changed = state.variables[cx.frame, name] = Number(Value(kind[0]), kind[1])
            changed.literal = getattr(thing, "literal", thing)
    for name in sorted(written_names(node.body) - assigned_names([node])):
        array = state.variables.get((cx.frame, name))
        if not isinstance(array, Array) or state.stand_ins(array.cell):
            continue
        if (root := state.stored(array.cell)) is not None:
            state.memory[array.cell] = Value(root.dtype, root.shape)
    return state
