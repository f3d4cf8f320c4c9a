"""LLVM values with Python's operators, so that numerical code can be written as formulas."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba.core import config

from s2sgrad.backends.llvm.utilities import call_external

# Numba adds its fast-math flags only where there are none. This one allows no rewriting.
_AS_WRITTEN = ("afn",)


@functools.cache
def vector_unit() -> tuple[int, int]:
    """The bytes in a vector register, and how many such registers there are."""
    named = config.CPU_FEATURES
    features = (binding.get_host_cpu_features().flatten() if named is None else named).split(",")
    if "+avx512f" in features:
        return 64, 32
    return (32, 16) if "+avx" in features else (16, 32 if "+neon" in features else 16)


def type_suffix(kind: Any) -> str:
    """A type as the names of LLVM's intrinsics spell it, such as `v4f64`."""
    if isinstance(kind, ir.VectorType):
        return f"v{kind.count}{type_suffix(kind.element)}"
    return str(kind.intrinsic_name)


@dataclass(frozen=True, eq=False)
class Formula:
    """A float, an integer or a condition, or a vector of them."""

    builder: Any
    value: Any

    @property
    def _element(self) -> Any:
        return getattr(self.value.type, "element", self.value.type)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.float32 if isinstance(self._element, ir.FloatType) else np.float64)

    def _of_type(self, element: Any) -> Any:
        kind = self.value.type
        return ir.VectorType(element, kind.count) if isinstance(kind, ir.VectorType) else element

    def like(self, other: Formula | float) -> Formula:
        if isinstance(other, Formula):
            return other
        count = getattr(self.value.type, "count", None)
        number = self._element(other if isinstance(self._element, ir.IntType) else float(other))
        return self._new(self.value.type([number] * count) if count else number)

    def _new(self, value: Any) -> Formula:
        return Formula(self.builder, value)

    def _binary(self, name: str, other: Formula | float) -> Formula:
        operands = self.value, self.like(other).value
        if isinstance(self._element, ir.IntType):
            return self._new(getattr(self.builder, name)(*operands))
        return self._new(getattr(self.builder, f"f{name}")(*operands, flags=_AS_WRITTEN))

    def __add__(self, other: Formula | float) -> Formula:
        return self._binary("add", other)

    def __sub__(self, other: Formula | float) -> Formula:
        return self._binary("sub", other)

    def __mul__(self, other: Formula | float) -> Formula:
        return self._binary("mul", other)

    def __truediv__(self, other: Formula | float) -> Formula:
        return self._binary("div", other)

    def __and__(self, other: Formula | int) -> Formula:
        return self._binary("and_", other)

    def __or__(self, other: Formula | int) -> Formula:
        return self._binary("or_", other)

    def __lshift__(self, count: int) -> Formula:
        return self._binary("shl", count)

    def __rshift__(self, count: int) -> Formula:
        return self._binary("lshr", count)

    def __neg__(self) -> Formula:
        return self._new(self.builder.fneg(self.value))

    def __abs__(self) -> Formula:
        return self.intrinsic("fabs")

    def __lt__(self, other: Formula | float) -> Formula:
        return self._compare("<", other)

    def __gt__(self, other: Formula | float) -> Formula:
        return self._compare(">", other)

    def equals(self, other: Formula | float) -> Formula:
        return self._compare("==", other)

    def _compare(self, relation: str, other: Formula | float) -> Formula:
        is_integer = isinstance(self._element, ir.IntType)
        compare = self.builder.icmp_signed if is_integer else self.builder.fcmp_ordered
        return self._new(compare(relation, self.value, self.like(other).value))

    def where(self, condition: Formula, replacement: Formula | float) -> Formula:
        """This value, but `replacement` where the condition holds."""
        chosen = self.builder.select(condition.value, self.like(replacement).value, self.value)
        return self._new(chosen)

    def clipped(self, low: float | None, high: float | None) -> Formula:
        """This value, limited to the bounds that are given. NaN stays NaN."""
        raised = self if low is None else self.where(self < low, low)
        return raised if high is None else raised.where(raised > high, high)

    def intrinsic(self, name: str, *others: Formula | float) -> Formula:
        kind, operands = self.value.type, [self.like(each).value for each in (self, *others)]
        return self._new(
            call_external(self.builder, f"llvm.{name}.{type_suffix(kind)}", kind, operands)
        )

    def from_library(self, name: str) -> Formula:
        """The C library's function of that name, called for each lane."""
        builder, result = self.builder, self.value
        if not isinstance(result.type, ir.VectorType):
            return self._new(call_external(builder, name, result.type, [result]))
        for lane in map(ir.IntType(32), range(result.type.count)):
            number = self._new(builder.extract_element(self.value, lane)).from_library(name)
            result = builder.insert_element(result, number.value, lane)
        return self._new(result)

    def fma(self, factor: Formula | float, term: Formula | float) -> Formula:
        """`self * factor + term`, rounded once."""
        return self.intrinsic("fma", factor, term)

    def polynomial(self, coefficients: Sequence[float]) -> Formula:
        """The sum of `coefficients[k] * self**k`, by Estrin's scheme for its shorter latency."""
        terms, power = [self.like(each) for each in coefficients], self
        while len(terms) > 1:
            pairs = zip(terms[::2], terms[1::2], strict=False)
            terms = [power.fma(odd, even) for even, odd in pairs] + terms[len(terms) & ~1 :]
            power *= power
        return terms[0]

    def bits(self) -> Formula:
        integer = self._of_type(ir.IntType(8 * self.dtype.itemsize))
        return self._new(self.builder.bitcast(self.value, integer))

    def with_bits(self, bits: Formula) -> Formula:
        return self._new(self.builder.bitcast(bits.value, self.value.type))

    def converted(self, small_integer: Formula) -> Formula:
        narrow = self.builder.trunc(small_integer.value, self._of_type(ir.IntType(32)))
        return self._new(self.builder.sitofp(narrow, self.value.type))
