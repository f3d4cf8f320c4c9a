"""Makes a run-time value a constant, by restarting the translation with more compiled in.

An axis, a key or the number of `*arguments` may come from an integer argument, the size of an
array or the counter of a loop. The first two are then compiled in, and the loop is unrolled.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from s2sgrad.frontend.boundary.parameters import Inputs
from s2sgrad.frontend.paths.places import Paths
from s2sgrad.frontend.reading.syntax import Definition
from s2sgrad.frontend.restarts import Site, Strategy
from s2sgrad.ir.dataflow import closure
from s2sgrad.ir.nodes import INT, Const, Function, Value, known
from s2sgrad.ir.regions import IF, is_call, is_region
from s2sgrad.primitives.creation import size

MOST_UNROLLED = 256


@dataclass(frozen=True)
class Loop:
    site: Site
    count: Value | None
    counter: Value = field(default_factory=lambda: Value(INT))  # Stands for the loop as a cause.


class Specializer:
    """Knows where the integers of one translation come from."""

    def __init__(self, strategy: Strategy, inputs: Inputs, paths: Paths) -> None:
        self.strategy, self.inputs, self.paths = strategy, inputs, paths
        self.loops: dict[Value, Loop] = {}  # For each counter, carried value and result.
        # For integers from Python's answers: their entries in `Strategy.exact`, and examples.
        self.details: dict[Value, tuple[Hashable, int | None, Any]] = {}
        self.moving_integers: dict[Value, Site] = {}  # See `Strategy.fixed_integers`.
        self.list_causes: list[Value] = []  # What made lists of arrays or objects vary in length.
        self.helpers: dict[Function, Definition] = {}  # The helper that each callee was made of.
        self.rolled: set[Site] = set()  # The loops over like items that have stayed loops.
        self.has_tables = False  # See `Strategy.unrolls_tables`.

    def fix_list_lengths(self) -> None:
        for cause in self.list_causes:
            self.insist([cause])

    def track_objects(self) -> None:
        """Restarts with a costlier way to tell objects apart, if one is left."""
        if self.has_tables and self.strategy.rolled:
            self.strategy.unrolls_tables.require()
        self.strategy.chooses_objects.require()
        self.fix_list_lengths()

    def resolve_conflict(self, causes: Sequence[Value]) -> None:
        """Restarts with the loop of a type conflict peeled, or else with its causes constant."""
        loops = [each for each in self.loops.values() if each.counter in set(causes)]
        self.strategy.peeled.require(each.site for each in loops[-1:])
        for cause in causes:
            self.insist([cause])

    def insist(self, values: Sequence[Value]) -> None:
        """Restarts in a way that may make some of `values` constants, if there is one."""
        self.paths.wants_constant = True
        self.paths.wanted += (x for each in values for x in self.paths.branches.get(each, ()))
        sources = self._sources(values)
        if sources is None:
            return
        moving = self.moving_integers
        self.strategy.fixed_integers.require(moving[each] for each in moving if each in sources)
        self.strategy.exact.require(filter(None, map(self._input, sources)))
        self.unroll([self.loops[each] for each in sources if each in self.loops], MOST_UNROLLED)

    def unroll_for(self, value: Value, most: int, *, unless_long: bool = False) -> None:
        """Restarts with the loops that `value` depends on unrolled, up to `most` passes each."""
        loops = [self.loops[each] for each in self._sources([value]) or () if each in self.loops]
        self.unroll(loops, most, unless_long=unless_long)

    def unroll(self, loops: list[Loop], most: int, *, unless_long: bool = False) -> None:
        counts = {loop.site: known(loop.count) for loop in loops if loop.count is not None}
        sites = {site for site, count in counts.items() if count is not None and count <= most}
        (self.strategy.listed if unless_long else self.strategy.unrolled).require(sites)

    def _sources(self, values: Sequence[Value]) -> set[Value] | None:
        """Returns all values that `values` are computed from, or None if any of them is data."""

        def operands(value: Value) -> list[Value]:
            op = value.op
            if value in self.loops:
                return [each for each in [self.loops[value].count] if each is not None]
            if op is None or self._input(value):
                return []
            if op.primitive is IF:
                return [*op.operands, *(arm.yields[op.results.index(value)] for arm in op.blocks)]
            return list(value.shape) if value.rank else op.operands

        def is_data(value: Value) -> bool:
            if value in self.loops:
                return self.loops[value].count is None
            is_given = self._input(value) or value in self.moving_integers
            if isinstance(value, Const) or value.rank or is_given:
                return False
            op = value.op
            if op is None or op.primitive.has_effect or (is_region(op) and op.primitive is not IF):
                return True
            return op.primitive is not size and any(each.rank for each in op.operands)

        sources = closure(values, operands)
        calls = (x.op for x in sources if x.op and is_call(x.op) and (x.rank or not x.is_float))
        self.strategy.kept_inline.require(self.helpers[op["callee"]] for op in calls)
        return None if any(map(is_data, sources)) else sources

    def _input(self, value: Value) -> tuple[Any, int | None] | None:
        """The key in `Strategy.exact` of an integer argument, or of a short axis of an array."""
        if value in self.details:
            key, axis, example = self.details[value]
            return (key, axis) if axis is None or example <= MOST_UNROLLED else None
        if value in self.inputs.sources:
            return None if value.rank or value.is_float else (self.inputs.sources[value][0], None)
        measurement = value.made_by(size)
        if measurement is None or measurement.operands[0] not in self.inputs.sources:
            return None
        (key, fetch), axis = self.inputs.sources[measurement.operands[0]], measurement["axis"]
        return (key, axis) if fetch(self.inputs.call).shape[axis] <= MOST_UNROLLED else None
