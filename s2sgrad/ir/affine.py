"""Integers as sums of multiples of other integers: the form in which indices are compared."""

from __future__ import annotations

from s2sgrad.ir.nodes import Const, Value


class Affine:
    """`constant + sum(factor * atom)`, with the atom that was defined last at the end.

    It never changes. Proofs make millions, for which a frozen dataclass is too slow.
    """

    __slots__ = ("constant", "terms")

    def __init__(self, terms: tuple[tuple[Value, int], ...] = (), constant: int = 0) -> None:
        self.terms, self.constant = terms, constant

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Affine):
            return NotImplemented
        return self.constant == other.constant and self.terms == other.terms

    def __hash__(self) -> int:
        return hash((self.terms, self.constant))

    def __add__(self, other: Affine | int) -> Affine:
        if isinstance(other, int):
            return Affine(self.terms, self.constant + other)
        if not (self.terms and other.terms):
            return Affine(self.terms or other.terms, self.constant + other.constant)
        factors = dict(self.terms)
        for atom, factor in other.terms:
            factors[atom] = factors.get(atom, 0) + factor
        terms = sorted([term for term in factors.items() if term[1]], key=lambda t: t[0].serial)
        return Affine(tuple(terms), self.constant + other.constant)

    def __mul__(self, scale: int) -> Affine:
        if scale == 1:
            return self
        terms = tuple([(atom, factor * scale) for atom, factor in self.terms if scale])
        return Affine(terms, self.constant * scale)

    def __neg__(self) -> Affine:
        return self * -1

    def __sub__(self, other: Affine | int) -> Affine:
        return self + -other

    def factor(self, atom: Value) -> int:
        return dict(self.terms).get(atom, 0)

    def substitute(self, atom: Value, form: Affine) -> Affine:
        return self + (form - Affine(((atom, 1),))) * self.factor(atom)


def affine(value: Value) -> Affine:
    if isinstance(value, Const):
        return Affine((), int(value.number))
    return value.affine or Affine(((value, 1),))


def offset_between(a: Value, b: Value) -> int | None:
    """`a - b`, where that is a constant."""
    first, second = affine(a), affine(b)
    return first.constant - second.constant if first.terms == second.terms else None
