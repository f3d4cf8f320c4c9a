"""Run-time checks, and the conditions that they test."""

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from s2sgrad.core.errors import Location
from s2sgrad.ir.affine import Affine, affine
from s2sgrad.ir.builder import Builder
from s2sgrad.ir.facts import INT_MAX, INT_MIN, Facts
from s2sgrad.ir.nodes import BOOL, FALSE, TRUE, Attribute, Op, Value
from s2sgrad.ir.primitive import Primitive, Signature
from s2sgrad.primitives import creation
from s2sgrad.primitives.elementwise import Elementwise
from s2sgrad.primitives.logic import equal


@dataclass(frozen=True)
class Failure(Attribute):
    """What a failed check raises. `message` has a `{}` for each detail that the check holds."""

    kind: type[BaseException]
    message: str
    location: Location | None = field(default=None, repr=False)
    # Makes the exception from the details, where `kind(message)` is not what is wanted.
    make: Callable[..., BaseException] | None = field(default=None, compare=False, repr=False)
    # Whether code after the check may rely on it. Each fact slows the proofs that follow.
    is_relied_on: bool = True

    def exception(self, details: Iterable[Any]) -> BaseException:
        if self.make is not None:
            error = self.make(*details)
        else:
            error = self.kind(self.message.format(*details))
        if self.location is not None and getattr(error, "location", None) is None:
            error.add_note(f"  {self.location}")
        return error


class Require(Primitive):
    """require(condition, when, *details; failure): raise if `when` holds and `condition` fails."""

    has_effect = True

    def fold(self, b: Builder, op: Op) -> Value | None:
        condition, when = op.operands[:2]
        passes = b.facts.truth(condition) is True or b.facts.truth(when) is False
        return TRUE if passes else None

    def implies(self, op: Op, holds: bool, facts: Facts) -> None:
        if op["failure"].is_relied_on and facts.truth(op.operands[1]):
            facts.learn(op.operands[0])


class Assume(Primitive):
    """assume(condition): what the caller guarantees. It leaves no code."""

    has_effect = True

    def fold(self, b: Builder, op: Op) -> Value | None:
        equality = op.operands[0].made_by(equal)
        measurement = equality and equality.operands[0].made_by(creation.size)
        if equality and measurement:
            # Buffers are shared only between arrays whose sizes are the same values.
            (array,), (own, other) = measurement.operands, equality.operands
            array.shape = tuple(other if each is own else each for each in array.shape)
        return TRUE if b.facts.truth(op.operands[0]) else None

    def implies(self, op: Op, holds: bool, facts: Facts) -> None:
        facts.learn(op.operands[0])


class AssumeSize(Primitive):
    """assume_size(array, size; axis): from here on, that value stands for the size of the axis."""

    has_effect = True

    def fold(self, b: Builder, op: Op) -> Value | None:
        array, size = op.operands
        array.shape = tuple(size if k == op["axis"] else n for k, n in enumerate(array.shape))
        return None


def assume_sizes(b: Builder, given: Sequence[Value], originals: Sequence[Value]) -> None:
    """Sizes that are one value among `originals` are equal among `given`, which stand for them."""
    first = {old: new for old, new in zip(originals, given, strict=True) if not old.rank}
    for old, new in zip(originals, given, strict=True):
        for old_size, new_size in zip(old.shape, new.shape, strict=True):
            b.effect(assume, equal(new_size, first.setdefault(old_size, new_size)))


def always_fails(op: Op) -> bool:
    return op.primitive is require and op.operands[:2] == [FALSE, TRUE]


class InBounds(Elementwise):
    """in_bounds(index, size), where a negative index counts from the end."""

    def simplify(self, b: Builder, op: Op, index: Value, size: Value) -> Value | None:
        if b.facts.proves(affine(index) + affine(size)):
            return index < size
        return index >= -size if b.facts.proves(affine(size) - affine(index) - 1) else None

    def implies(self, op: Op, holds: bool, facts: Facts) -> None:
        index, size = map(affine, op.operands)
        if holds:
            facts.learn_nonnegative(index + size)
            facts.learn_nonnegative(size - index - 1)


class Wrap(Elementwise):
    """wrap(index, size): the position that an index in bounds stands for."""

    def simplify(self, b: Builder, op: Op, index: Value, size: Value) -> Value | None:
        if b.facts.proves(affine(index)):
            return index
        return size + index if b.facts.proves(-affine(index) - 1) else None

    def bounds(self, op: Op, facts: Facts) -> Iterable[Affine]:
        index, size = map(affine, op.operands)
        if facts.proves(index + size) and facts.proves(size - index - 1):
            return affine(op.result), size - affine(op.result) - 1
        return ()


class Fits(Elementwise):
    """Whether the exact result of an operation on integers has room in 64 bits."""

    def __init__(self, name: str, exact: Callable[[int, int], int]) -> None:
        def function(x: Any, y: Any) -> bool:
            return INT_MIN <= exact(int(x), int(y)) <= INT_MAX

        super().__init__(name, function, f"{name}({{0}}, {{1}})", predicate=True)
        self.exact = exact

    def simplify(self, b: Builder, op: Op, x: Value, y: Value) -> Value | None:
        corners = [(p, q) for p in b.facts.interval(x) for q in b.facts.interval(y)]
        if self is power_fits and min(corners)[0] >= -1 and max(corners)[0] <= 1:
            return TRUE
        return TRUE if all(self.function(*corner) for corner in corners) else None


class AllFinite(Primitive):
    """all_finite(array; threads)"""

    def infer(self, op: Op) -> Signature:
        return BOOL, ()

    def spell(self, op: Op, target: str) -> str:
        if op["threads"] > 1:
            return f"all_finite_in_parallel({{0}}, {op['threads']})"
        return "all_finite({0})" if target == "cpu" else "np.isfinite({0}).all()"


def _clipped_power(base: int, exponent: int) -> int:
    """`base ** exponent`, or another integer on the same side of the 64-bit limit."""
    return int(base ** min(max(exponent, 0), 64 + exponent % 2))


require = Require("require")
assume = Assume("assume")
assume_size = AssumeSize("assume_size")
all_finite = AllFinite("all_finite")
in_bounds = InBounds("in_bounds", lambda i, n: -n <= i < n, "-{1} <= {0} < {1}", predicate=True)
wrap = Wrap("wrap", lambda i, n: i + n if i < 0 else i, "{0} + {1} if {0} < 0 else {0}")
sum_fits = Fits("sum_fits", operator.add)
difference_fits = Fits("difference_fits", operator.sub)
product_fits = Fits("product_fits", operator.mul)
power_fits = Fits("power_fits", _clipped_power)
