"""What is known about integers and conditions at one point of a program."""

from __future__ import annotations

from collections.abc import Iterator

from s2sgrad.ir.affine import Affine, affine
from s2sgrad.ir.nodes import Const, Value

INT_MIN, INT_MAX = -(2**63), 2**63 - 1

# Steps that one proof may take. Giving up only leaves a check in the code.
_FUEL = 120


class Facts:
    """Inequalities that hold in a block. A proof eliminates atoms, the latest first."""

    def __init__(self, outer: Facts | None = None) -> None:
        self._outer = outer
        self._conditions: dict[Value, bool] = {}
        self._nonnegative: dict[Value, list[Affine]] = {}
        self._fuel = 0

    def learn(self, condition: Value, holds: bool = True) -> None:
        if isinstance(condition, Const):
            return
        self._conditions[condition] = holds
        if condition.op is not None:
            condition.op.primitive.implies(condition.op, holds, self)

    def learn_nonnegative(self, form: Affine) -> None:
        if form.terms:
            self._nonnegative.setdefault(form.terms[-1][0], []).append(form)

    def absorb(self, inner: Facts) -> None:
        self._conditions |= inner._conditions
        for atom, forms in inner._nonnegative.items():
            self._nonnegative.setdefault(atom, []).extend(forms)

    def truth(self, condition: Value) -> bool | None:
        if isinstance(condition, Const):
            return bool(condition.number)
        for facts in self._chain():
            if condition in facts._conditions:
                return facts._conditions[condition]
        return None

    def proves(self, form: Affine) -> bool:
        """Whether `form >= 0` for certain."""
        return self._search(form, enough=0) >= 0

    def equal(self, a: Value, b: Value) -> bool:
        return a is b or (self.proves(gap := affine(a) - affine(b)) and self.proves(-gap))

    def interval(self, value: Value) -> tuple[int, int]:
        form = affine(value)
        low, high = self._search(form, INT_MAX), -self._search(-form, INT_MAX)
        return max(low, INT_MIN), min(high, INT_MAX)

    def _chain(self) -> Iterator[Facts]:
        facts: Facts | None = self
        while facts is not None:
            yield facts
            facts = facts._outer

    def _search(self, form: Affine, enough: int) -> int:
        # A primitive's bounds may ask for proofs of their own, which share the fuel.
        if self._fuel:
            return self._least(form, enough)
        self._fuel = _FUEL
        try:
            return self._least(form, enough)
        finally:
            self._fuel = 0

    def _least(self, form: Affine, enough: int) -> int:
        """A lower bound on `form`. The search stops at one that reaches `enough`."""
        best = form.constant + INT_MIN * sum(abs(factor) for _, factor in form.terms)
        if not form.terms or self._fuel == 1:
            return best
        self._fuel -= 1
        atom, factor = form.terms[-1]
        for fact in self._facts_about(atom):
            weight = fact.factor(atom)
            if weight * factor > 0:
                rest = form * abs(weight) - fact * abs(factor)
                best = max(best, -(-self._least(rest, enough * abs(weight)) // abs(weight)))
                if best >= enough:
                    return best
        if atom.op is not None and (cases := atom.op.primitive.alternatives(atom.op)):
            forms = [form.substitute(atom, affine(case)) for case in cases]
            best = max(best, min(self._least(each, enough) for each in forms))
        return best

    def _facts_about(self, atom: Value) -> Iterator[Affine]:
        for facts in self._chain():
            yield from reversed(facts._nonnegative.get(atom, ()))
        if atom.op is not None:
            yield from atom.op.primitive.bounds(atom.op, self)
