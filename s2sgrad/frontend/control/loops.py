"""Translates `for` and `while` to loop regions, by iterating to a fixed point.

The phis at the head of a loop, and their types, depend on its body. So the body is translated
from a guess, and again if it ends in a state that the guess does not cover.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.frontend.aliasing.state import State
from s2sgrad.frontend.arrays.operands import truth
from s2sgrad.frontend.calling import inlining
from s2sgrad.frontend.context import Context, Unreachable
from s2sgrad.frontend.control import jumps, rolling
from s2sgrad.frontend.control.branches import branch, forget_all_but
from s2sgrad.frontend.control.iteration import iterated
from s2sgrad.frontend.expressions import condition
from s2sgrad.frontend.frames import Consumer, Frame
from s2sgrad.frontend.merging.merge import merged
from s2sgrad.frontend.merging.phis import Edge, Key, Phi
from s2sgrad.frontend.reading.desugar import Comprehension
from s2sgrad.frontend.reading.syntax import (
    Node,
    assigned_names,
    breaks,
    returns,
    written_names,
    yields,
)
from s2sgrad.frontend.restarts import Restart
from s2sgrad.frontend.specializer import MOST_UNROLLED, Loop
from s2sgrad.frontend.values.classify import number_type
from s2sgrad.frontend.values.symbolic import Array, Elements, Generator, Number, number
from s2sgrad.frontend.values.views import View
from s2sgrad.ir.builder import Scope
from s2sgrad.ir.nodes import BOOL, FALSE, INT, TRUE, ZERO, LoopMode, Op, Type, Value, const, known
from s2sgrad.ir.regions import FOR, WHILE
from s2sgrad.primitives.python import call_python
from s2sgrad.signature.placeholders import next_age

MOST_ROUNDS = 16
SHORT_LIST = 4  # A loop of up to this many passes is unrolled, to keep the length of a list known.

_NO_FIRST_PASS = (
    "the first pass of this loop changes the type or rank of a variable, but it did not run",
    "Start from an array of the final shape, such as np.zeros(n).",
)


class _Passes(NamedTuple):
    """A counted loop: `run` translates its body for a counter in `range(start, stop)`."""

    start: Value
    stop: Value
    descends: bool
    run: Callable[[Value], None]


def for_loop(cx: Context, node: Node, iterable: Any, assign: Callable[[Any], None]) -> None:
    source = iterated(cx, iterable, may_stop=_may_stop(cx, node))
    if isinstance(source, Generator):
        _over_generator(cx, node, source, assign)
    else:
        _restarting(cx, node, partial(_over_elements, cx, node, source, assign))
        for check in source.checks:
            branch(cx, jumps.flag(cx, jumps.STOPPED), lambda: None, check)
    _finish(cx, node)


def _restarting(cx: Context, node: Node, translate: Callable[[], None]) -> None:
    """Where a loop itself has to be peeled or unrolled, only that loop is translated again."""
    strategy, site, handlers, begun = cx.strategy, cx.site(node), cx.handlers, cx.begun_loops
    ways, place, first = (
        (strategy.peeled, strategy.unrolled, strategy.listed),
        cx.places.current,
        len(begun),
    )
    begun.append(site)
    while True:
        state, ops, clean_ups = cx.state.copy(), len(cx.b.block.ops), list(handlers.clean_ups)
        was_plain, scope = not any(site in each for each in ways), cx.b.scopes[-1]
        try:
            return translate()
        except Restart as restart:
            is_own = site in restart.keys and set(restart.keys) <= set(begun[first:])
            is_own = is_own and any(restart.choices is each for each in ways)
            has_traces = cx.b.scopes[-1] is not scope or any(
                each.blocks or each.primitive is call_python for each in cx.b.block.ops[ops:]
            )
            if not (is_own and was_plain) or has_traces:
                raise
            cx.state, handlers.clean_ups, cx.places.current = state, clean_ups, place


def _over_elements(
    cx: Context, node: Node, source: Elements, assign: Callable[[Any], None]
) -> None:
    count, span, loop = known(source.count), source.as_range, Loop(cx.site(node), source.count)
    is_comprehension = isinstance(cx.frame.definition.node, Comprehension)
    is_short = is_comprehension and count is not None and count <= SHORT_LIST
    is_required = count is not None and loop.site in cx.strategy.unrolled
    is_listed = source.most is not None or (count is not None and loop.site in cx.strategy.listed)
    if is_required or (is_short and not is_listed):
        return _unrolled(cx, node, source, assign, may_roll=False)
    if is_listed and not rolling.is_rolled(cx, node, source):
        return _unrolled(cx, node, source, assign, may_roll=True)
    if is_listed:
        # So the choice of an item asks for no restart.
        cx.strategy.listed[loop.site] = None
        cx.specializer.rolled.add(loop.site)
    start, stop = (ZERO, source.count) if span is None else (span.start, span.stop)
    if descends := span is not None and known(span.step) == -1:
        start, stop = stop + 1, start + 1

    def run_pass(counter: Value) -> None:
        assign(source.at(counter) if span is None else number(counter, weak=True))
        _body(cx, node)

    if loop.site in cx.strategy.peeled:
        cx.require_supported(start < stop, *_NO_FIRST_PASS)
        run_pass(stop - 1 if descends else start)
        start, stop = (start, stop - 1) if descends else (start + 1, stop)
    translate = _stoppable_for if _may_stop(cx, node) else _plain_for
    region = translate(cx, node, loop, _Passes(start, stop, descends, run_pass))
    if region is not None and source.snapshots is not None:
        region.mode = replace(region.mode, snapshots=source.snapshots)
    return None


def _over_generator(
    cx: Context, node: Node, source: Generator, assign: Callable[[Any], None]
) -> None:
    frame, origin, may_stop = cx.frame, cx.b.origin, _may_stop(cx, node)
    try_blocks = list(cx.handlers.try_blocks)

    def take(item: Any) -> Value:
        cx.frames.append(frame)
        # An exception in the loop does not pass through the generator.
        inside, cx.handlers.try_blocks = cx.handlers.try_blocks, try_blocks
        try:
            with cx.b.at(origin):
                assign(item)
                _body(cx, node)
            return jumps.flag(cx, jumps.STOPPED) if may_stop else FALSE
        finally:
            cx.frames.pop()
            cx.handlers.try_blocks = inside

    forget_all_but(cx, frame.definition.live_in_loop[node])
    source.frame.consumer = Consumer(frame, node, may_stop, take)
    inlining.run(cx, source.frame, source.arguments)


def _may_stop(cx: Context, node: Node) -> bool:
    return breaks(node.body) or _may_return(cx, node)


def _may_return(cx: Context, node: Node) -> bool:
    consumer = cx.frame.consumer
    return returns(node.body) or (consumer is not None and consumer.may_stop and yields(node.body))


def _body(cx: Context, node: Node) -> None:
    jumps.clear(cx)
    frame, place = cx.frame, cx.frame.place
    frame.loops.append(node)
    frame.place = cx.places.next_pass(place)
    try:
        cx.execute(node.body)
    finally:
        frame.loops.pop()
        frame.place = place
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


def _unrolled(
    cx: Context, node: Node, source: Elements, assign: Callable[[Any], None], *, may_roll: bool
) -> None:
    def run_pass(k: int) -> None:
        assign(source.at(const(k)))
        _body(cx, node)

    for k in range(known(source.count) if source.most is None else source.most):
        runs = ~jumps.flag(cx, jumps.STOPPED) & (source.count > k)
        run = partial(branch, cx, runs, partial(run_pass, k), lambda: None)
        if may_roll and not k:
            rolling.try_first_pass(cx, node, source, run)
        else:
            run()


def _plain_for(cx: Context, node: Node, loop: Loop, passes: _Passes) -> Op | None:
    def body() -> list[Value]:
        passes.run(cx.b.block.parameters[0])
        return []

    if cx.b.facts.truth(passes.start < passes.stop) is False:
        return None
    head, mode = _Head(cx, node, loop), LoopMode(reverse=passes.descends)
    scope = head.fixed_point(lambda: cx.b.counter(passes.start, passes.stop), body)
    return head.close(cx.b.region(FOR, [*passes[:2], *head.inputs()], [scope], mode=mode))


def _stoppable_for(cx: Context, node: Node, loop: Loop, passes: _Passes) -> Op | None:
    """A `for` that can be left early becomes a WHILE region that carries its counter."""
    b, (start, stop, descends, run_pass) = cx.b, passes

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
    if b.facts.truth(runs) is False:
        return None
    head = _Head(cx, node, loop)
    scope = head.fixed_point(begin, body)
    operands = [runs, stop - 1 if descends else start, *head.inputs()]
    return head.close(b.region(WHILE, operands, [scope]))


def while_loop(cx: Context, node: Node) -> None:
    def test() -> Any:
        with cx.at(node.test):
            return number(condition(cx, node.test), weak=True)

    def body() -> list[Value]:
        _body(cx, node)
        return [truth(cx, branch(cx, jumps.flag(cx, jumps.STOPPED), lambda: False, test))]

    runs, loop = truth(cx, test()), Loop(cx.site(node), None)
    if loop.site in cx.strategy.peeled:
        cx.require_supported(runs, *_NO_FIRST_PASS)
        (runs,) = body()
    # A test on constants alone may keep them constant, which a list of arrays or a rank needs.
    is_unrolled = loop.site in cx.strategy.unrolled or loop.site in cx.strategy.listed
    for _ in range(MOST_UNROLLED if is_unrolled else 0):
        (runs,) = body() if runs is TRUE else [runs]
    if runs is not FALSE:
        is_counted = runs is TRUE and not is_unrolled
        head = _Head(cx, node, replace(loop, count=const(MOST_UNROLLED)) if is_counted else loop)
        scope = head.fixed_point(lambda: cx.b.parameter(Type(BOOL), "running"), body)
        head.close(cx.b.region(WHILE, [runs, *head.inputs()], [scope]))
    if getattr(node.test, "value", None) in (True, 1) and not breaks(node.body):
        if not _may_return(cx, node):
            cx.require_supported(FALSE, "this loop has no way to end", "Give it a `break`.")
        cx.set(jumps.RETURNED, True)
    _finish(cx, node)


class _Head:
    """The head of a loop: the merge of its entry with the back edge of each round so far."""

    def __init__(self, cx: Context, node: Node, loop: Loop) -> None:
        forget_all_but(cx, cx.frame.definition.live_in_loop[node])
        self.cx, self.node, self.loop = cx, node, loop
        self.keys: list[Key] = []
        self.since = next_age()
        cx.specializer.loops[loop.counter] = loop
        self.start_from(cx.state)

    def start_from(self, entry: State) -> None:
        cx, self.entry = self.cx, entry
        self.edges = [
            Edge(entry, cx.b.scopes[-1]),
            Edge(self._as_last_time(_guess(entry, cx.frame, self.node)), cx.b.scope()),
        ]
        self.joins: dict[Key, Any] = {}
        self.merge = merged(cx, entry, self.edges, self.joins, self.loop.counter, self.since)

    def _arrays(self, state: State) -> dict[str, Array]:
        frame = self.cx.frame
        found = {
            name: state.variables.get((frame, name)) for name in sorted(frame.definition.locals)
        }
        return {name: each for name, each in found.items() if isinstance(each, Array)}

    def _remember(self) -> None:
        """An outer loop may translate this one again, which then needs only one round."""
        before, after = self._arrays(self.entry), self._arrays(self.merge.template)
        changing = {x for x, value in self.merge.template.memory.items() if isinstance(value, Phi)}
        rebound = {k for k in before.keys() & after.keys() if after[k].cell in self.merge.sources}
        written = {k for k in before.keys() - rebound if before[k].cell in changing}
        self.cx.changed_in_loops[self.loop.site] = rebound, written, changing

    def _as_last_time(self, state: State) -> State:
        nothing: tuple[set[Any], ...] = set(), set(), set()
        rebound, written, cells = self.cx.changed_in_loops.get(self.loop.site, nothing)
        arrays = self._arrays(state) if rebound or written else {}
        cells = cells | {arrays[name].cell for name in written if name in arrays}
        for cell in sorted(cells, key=lambda each: each.age):
            if (root := state.stored(cell)) is not None and not state.stand_ins(cell):
                state.memory[cell] = Value(root.dtype, root.shape)
        for name in (each for each in arrays if each in rebound):
            array = arrays[name]
            if (
                array.view == View.whole(array.cell.rank)
                and (root := state.stored(array.cell)) is not None
            ):
                state.variables[self.cx.frame, name] = state.allocate(Value(root.dtype, root.shape))
        return state

    def fixed_point(self, begin: Callable[[], object], body: Callable[[], list[Value]]) -> Scope:
        """Translates the body until the phis stop changing, and returns its scope.

        `begin` adds the loop's own parameters, and `body` gives their next values.
        """
        cx, b, place = self.cx, self.cx.b, self.cx.places.current
        for _ in range(MOST_ROUNDS):
            cx.places.current = place
            scope, guess = b.scope(repeats=True), self.merge
            self.keys = list(guess.phis)
            with b.inside(scope):
                begin()
                own = list(scope.block.parameters)
                phis = {key: b.parameter(x.kind, x.name, x.sizes) for key, x in guess.phis.items()}
                cx.specializer.loops |= dict.fromkeys(scope.block.parameters, self.loop)
                cx.state = guess.state(phis)
                try:
                    steering = body()
                except Unreachable:
                    scope.block.yields = scope.block.parameters[1 if own[0].dtype == INT else 0 :]
                    return scope
            self.edges.append(Edge(cx.state, scope))
            self.merge = merged(
                cx, self.entry, self.edges, self.joins, self.loop.counter, self.since
            )
            if self.edges[0].state is not self.entry:
                # A list grows or shrinks.
                cx.specializer.unroll([self.loop], SHORT_LIST)
                self.start_from(self.edges[0].state)
            elif self.merge.decisions == guess.decisions:
                self._remember()
                with b.inside(scope):
                    scope.block.yields = steering + self.merge.feed(-1, self.keys)
                return scope
        cx.specializer.insist([self.loop.counter])
        raise UnsupportedError(
            "the variables of this loop never reach one fixed type and rank",
            "Give each variable its final type before the loop.",
        )

    def inputs(self) -> list[Value]:
        return self.merge.feed(0, self.keys)

    def close(self, region: Op) -> Op:
        results = region.results
        own = len(results) - len(self.keys)
        self.cx.specializer.loops |= dict.fromkeys(results, self.loop)
        self.cx.state = self.merge.state(dict(zip(self.keys, results[own:], strict=True)))
        return region


def _guess(entry: State, frame: Frame, node: Node) -> State:
    """Guesses the state at the back edge from the loop's assignments, to save a round."""
    consumer = frame.consumer if yields(node.body) else None
    state = entry.copy() if consumer is None else _guess(entry, consumer.frame, consumer.loop)
    for name in sorted(assigned_names([node]) & frame.definition.locals):
        obj = state.variables.get((frame, name))
        if (kind := number_type(obj)) is not None:
            changed = state.variables[frame, name] = Number(Value(kind[0]), kind[1])
            changed.literal = getattr(obj, "literal", obj)
    for name in sorted(written_names(node.body) - assigned_names([node])):
        array = state.variables.get((frame, name))
        if not isinstance(array, Array) or state.stand_ins(array.cell):
            continue
        if (root := state.stored(array.cell)) is not None:
            state.memory[array.cell] = Value(root.dtype, root.shape)
    return state
