"""The series of one nonlinear operation, from its first-order rule.

With θ = t d/dt, y = f(x) obeys θy = rule(x, y, θx). The rule may use further functions, as that of
sin uses cos, and their rules are added until nothing new appears. θx has no constant term, so
coefficient k of a rule needs only lower ones of those functions: one loop over k solves them all.
"""

from collections.abc import Sequence
from dataclasses import replace

from s2sgrad.autodiff.couplings import coupling_of
from s2sgrad.autodiff.fragments import stand_ins
from s2sgrad.autodiff.taylor import tables
from s2sgrad.autodiff.taylor.placeholders import AtStart, theta
from s2sgrad.core.errors import InternalError, UnsupportedError
from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import Const, Op, Value, const
from s2sgrad.ir.primitive import Tangents
from s2sgrad.ir.regions import is_region
from s2sgrad.primitives.arithmetic import convert
from s2sgrad.primitives.creation import number_in, zeros_like
from s2sgrad.primitives.linalg.spectra import SpectralValues

MOST_UNKNOWNS = 2000


def solve_recurrence(
    b: Builder, order: int, op: Op, operands: Sequence[Value], given: Tangents
) -> tuple[Value, dict[Value, Value]]:
    """The table of `op` on those operands, and of each further function that was solved for."""
    known = {x: table for x, table in zip(op.operands, given, strict=True) if table is not None}
    system, new = _System(op, order, set(known)), dict(zip(op.operands, operands, strict=True))
    start = AtStart(b)
    start.inline(system.b.block, [new[each] for each in system.originals])
    solver = _Solver(system, start, {system.own[x]: table for x, table in known.items()})
    blanks = [tables.blank(b, order, start[each]) for each in solver.unknowns]
    solved = dict(zip(solver.unknowns, b.loop(const(order), blanks, solver.step, "k"), strict=True))
    whole = [x for x in system.rules if system.is_complete and number_in(start[x]) is None]
    return solved[system.result], {start[x]: solved[x] for x in whole}


class _System:
    """The operation and all the rules that it needs, in a builder of their own."""

    def __init__(self, op: Op, order: int, moving: set[Value]) -> None:
        self.b = b = Builder()
        b.origin = replace(op.origin, derived=True, operation=op.primitive.name)
        self.originals = [x for x in dict.fromkeys(op.operands) if not isinstance(x, Const)]
        self.own = dict(zip(self.originals, stand_ins(b, self.originals), strict=True))
        self._moves = {new: old in moving for old, new in self.own.items()}
        self._vanishes: dict[Value, bool] = {}
        self.rules: dict[Value, Value | None] = {}  # θ of each function.
        self.unknowns: dict[Value, None] = {}
        attributes = op.attributes
        if isinstance(op.primitive, SpectralValues) and order > 1:
            attributes = attributes | {"beside_vectors": "all"}
        self.result = b.emit(op.primitive, *(self.own.get(x, x) for x in op.operands), **attributes)
        # Each function in a rule is needed to one order less. That ends a ladder such as
        # polygamma(n), polygamma(n + 1), ..., whose top rungs then have unfinished tables.
        pending = [self.result]
        for _ in range(order):
            pending = self._explore(pending)
        self.is_complete = all(each in self.unknowns or each.op is None for each in pending)

    def moves(self, value: Value) -> bool:
        if value not in self._moves:
            op = value.op
            if op is not None and is_region(op):
                raise InternalError("a rule has control flow, so Taylor mode must restate it")
            self._moves[value] = (
                op is not None
                and op.primitive.differentiable
                and any(self.moves(each) for each in op.operands if each.is_float)
            )
        return self._moves[value]

    def vanishes(self, value: Value) -> bool:
        """Whether it is linear in some θx, and so zero at t = 0."""
        if value not in self._vanishes:
            op = value.op
            self._vanishes[value] = op is not None and (
                op.primitive is theta or any(map(self.vanishes, self.moving_operands(op)))
            )
        return self._vanishes[value]

    def moving_operands(self, op: Op) -> list[Value]:
        return [each for each in op.operands if each.is_float and self.moves(each)]

    def _explore(self, pending: list[Value]) -> list[Value]:
        """Add these and what they need to the same order. Gives what they need to one less."""
        later: list[Value] = []
        while pending:
            value = pending.pop()
            if (op := value.op) is None or value in self.unknowns:
                continue
            self.unknowns[value], operands = None, self.moving_operands(op)
            if len(self.unknowns) > MOST_UNKNOWNS:
                raise UnsupportedError(
                    f"the derivatives of {self.b.origin.operation} grow too long at this order",
                    "Ask for a lower order.",
                    op.origin.location,
                )
            is_multilinear = tables.is_linear(op) or coupling_of(self.b, op) is not None
            if op.primitive is not theta and self.vanishes(value):
                if not is_multilinear:
                    raise InternalError(f"a rule applies {op.primitive.name} to a tangent")
                pending += filter(self.vanishes, operands)
                later += [each for each in operands if not self.vanishes(each)]
            elif op.primitive is theta or is_multilinear:
                pending += operands
            else:
                thetas = [theta(each) if each in set(operands) else None for each in op.operands]
                rule = op.primitive.jvp(self.b, op, thetas)
                self.rules[value] = rule = rule if rule is not None and self.moves(rule) else None
                pending += [] if rule is None else [rule]
        return later


class _Solver:
    def __init__(self, system: _System, start: AtStart, known: dict[Value, Value]) -> None:
        self.b, self.system, self.start, self.tables = start.b, system, start, known
        self.unknowns = list(system.unknowns)
        self.rows: dict[Value, Value] = {}

    def step(self, k: Value, *current: Value) -> Sequence[Value]:
        """Fill row `k` of each table. One that no product reads is dead code."""
        self.k = k
        self.tables.update(zip(self.unknowns, current, strict=True))
        # Operands were made first, so this keeps the recursion shallow.
        rows = {x: self.row(x) for x in sorted(self.unknowns, key=lambda each: each.serial)}
        return [tables.with_row(self.b, self.tables[x], k, rows[x]) for x in self.unknowns]

    def row(self, value: Value) -> Value:
        if value not in self.rows:
            found = self._computed(value)
            self.rows[value] = zeros_like(self.b, self.start[value]) if found is None else found
        return self.rows[value]

    def _computed(self, value: Value) -> Value | None:
        b, op, system = self.b, value.op, self.system
        if op is None:
            return tables.row(b, self.tables[value], self.k)
        degree = convert(self.k + 1, dtype=value.dtype)
        if op.primitive is theta:
            return degree * self.row(op.operands[0])
        if value in system.rules:
            rule = system.rules[value]
            return None if rule is None else self.row(rule) * (1 / degree)
        # Beside a factor that is zero at the start, the other's latest coefficient has no part.
        rows = [
            self.row(x)
            if x in self.tables and system.vanishes(x) == system.vanishes(value)
            else None
            for x in op.operands
        ]
        primal = replace(op, operands=self.start.all(op.operands), results=[self.start[value]])
        pair, coupling = coupling_of(b, op), coupling_of(b, primal)
        if not (pair and coupling and pair.left in self.tables and pair.right in self.tables):
            return op.primitive.jvp(b, primal, rows)

        def add_term(j: Value, total: Value) -> list[Value]:
            left = tables.row(b, self.tables[pair.left], j)
            right = tables.row(b, self.tables[pair.right], self.k - 1 - j)
            return [total.called("total") + coupling.times(left, right)]

        first = op.primitive.jvp(b, primal, rows) if pair.into is None else rows[pair.into]
        nothing = zeros_like(b, primal.result)
        first = nothing if first is None else first if first.rank else nothing + first
        (total,) = b.loop(self.k, [first], add_term, "j")
        if pair.into is None:
            return total
        rows[pair.into] = total
        return op.primitive.jvp(b, primal, rows)
