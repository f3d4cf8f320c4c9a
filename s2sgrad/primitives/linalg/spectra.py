"""Eigenvalues of symmetric matrices, singular values, and what is made from their vectors.

Values within `resolution` of each other, relative to the largest, count as repeated. Their vectors
have no derivative, and what depends on one is NaN. The values themselves have a first derivative
as long as they are used symmetrically. But beside the vectors, as in a function of the matrix or a
second derivative, theirs is only the diagonal of what is needed, and a zero factor can hide the
NaN of the rest. So `optimize.spectra` gives such values the attribute `beside_vectors`. If it says
that "all" are used, a repeated one is refused at once; if "some", where its derivative is used.
"""

import functools

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import FLOAT, TRUE, ZERO, Op, Value, const
from s2sgrad.ir.primitive import Signature, Tangents
from s2sgrad.primitives.arithmetic import convert, scale
from s2sgrad.primitives.checks import Failure, require
from s2sgrad.primitives.creation import full, zeros_like
from s2sgrad.primitives.functions import absolute
from s2sgrad.primitives.indexing import Span, index, load, update
from s2sgrad.primitives.linalg import routines
from s2sgrad.primitives.linalg.matrices import (
    MatrixOperation,
    Sized,
    by_column,
    by_row,
    count,
    flipped,
    nan_where,
    on_diagonal,
    product,
    row_at,
    rows_of,
)
from s2sgrad.primitives.logic import equal, maximum, minimum, not_equal, select
from s2sgrad.primitives.reductions import sum_, total

# Relative to the largest value, a difference that may be no more than rounding in float64.
RESOLUTION = 2.0**-46

_REPEATED = (
    "an eigenvalue or singular value is repeated here, and this derivative needs their vectors",
    "Write it with solve, det, pinv, expm or sqrtm, or perturb the matrix.",
)


class Spectral(MatrixOperation):
    def related(self, op: Op, other: MatrixOperation) -> Value:
        """Another part of the same decomposition."""
        shared = {name: x for name, x in op.attributes.items() if name != "beside_vectors"}
        return other(op.operands[0], **shared)


class SpectralValues(Spectral):
    def slopes(self, b: Builder, op: Op, tangent: Value) -> Value:
        """The tangent that the values have on their own."""
        raise NotImplementedError

    def repeated(self, b: Builder, op: Op) -> Value:
        return _Spacing(b, op.result, op["resolution"]).repeated()

    def jvp(self, b: Builder, op: Op, tangents: Tangents) -> Value | None:
        assert tangents[0] is not None
        if op.attributes.get("beside_vectors") == "all":
            _refuse_any(b, op, self.repeated(b, op))
        return self.slopes(b, op, tangents[0])


def needs_distinct_values(read: Op) -> bool:
    """Whether it takes some of the values, beside their vectors."""
    source = read.operands[0].op if read.primitive is index else None
    return source is not None and source.attributes.get("beside_vectors") == "some"


def require_distinct_values(b: Builder, read: Op) -> None:
    source = read.operands[0].op
    assert source is not None and isinstance(source.primitive, SpectralValues)
    is_repeated = source.primitive.repeated(b, source)
    _refuse_any(b, source, index.apply(b, index.selectors(read), is_repeated))


def _refuse_any(b: Builder, op: Op, is_repeated: Value) -> None:
    location = op.origin.location
    refusal = functools.partial(UnsupportedError, *_REPEATED, location)
    failure = Failure(UnsupportedError, _REPEATED[0], location, refusal)
    b.effect(require, equal(count(is_repeated), 0), TRUE, failure=failure)


class Eigenvalues(SpectralValues):
    """eigenvalues(a; lower, by_mrrr, resolution)"""

    def infer(self, op: Op) -> Signature:
        return FLOAT, op.operands[0].shape[:1]

    def slopes(self, b: Builder, op: Op, tangent: Value) -> Value:
        v = self.related(op, eigenvectors)
        return sum_(scale(v, product(tangent, v)), axes=(0,))

    def expand(self, b: Builder, op: Op) -> Value:
        if "beside_vectors" not in op.attributes:
            return routines.symmetric_values(*op.operands)
        return row_at(b, _symmetric_system(op), op.operands[0].shape[0])


class Eigenvectors(Spectral):
    """eigenvectors(a; lower, by_mrrr, resolution)"""

    def jvp(self, b: Builder, op: Op, tangents: Tangents) -> Value | None:
        assert tangents[0] is not None
        v, values = op.result, self.related(op, eigenvalues)
        spacing = _Spacing(b, values, op["resolution"])
        return product(v, spacing.over_gaps(product(flipped(v), tangents[0], v)))

    def expand(self, b: Builder, op: Op) -> Value:
        return rows_of(b, _symmetric_system(op), op.operands[0].shape[0])


def _symmetric_system(op: Op) -> Value:
    return routines.symmetric_system(*op.operands, lower=op["lower"], by_mrrr=op["by_mrrr"])


class SingularValues(Sized, SpectralValues):
    """singular_values(a; resolution)"""

    def sizes(self, op: Op) -> list[Value]:
        return [minimum(*op.operands[0].shape)]

    def slopes(self, b: Builder, op: Op, tangent: Value) -> Value:
        u, v = _sides(b, op.operands[0], self.related(op, singular_vectors))
        return sum_(scale(u, product(tangent, v)), axes=(0,))

    def repeated(self, b: Builder, op: Op) -> Value:
        # A matrix that is not square has more zeros than it lists.
        spacing = _Spacing(b, op.result, op["resolution"])
        return spacing.repeated() | (spacing.is_zero(op.result) & not_equal(*op.operands[0].shape))

    def expand(self, b: Builder, op: Op) -> Value:
        a = op.operands[0]
        return (
            constant_svd(b, a)[1] if "beside_vectors" in op.attributes else routines.svd_values(a)
        )


class SingularVectors(Sized, Spectral):
    """singular_vectors(a; resolution): the thin U above the thin V."""

    def sizes(self, op: Op) -> list[Value]:
        rows, columns = op.operands[0].shape
        return [rows + columns, minimum(rows, columns)]

    def jvp(self, b: Builder, op: Op, tangents: Tangents) -> Value | None:
        a, d_a = op.operands[0], tangents[0]
        assert d_a is not None
        (u, v), s = _sides(b, a, op.result), self.related(op, singular_values)
        spacing, right, left = (
            _Spacing(b, s, op["resolution"]),
            product(d_a, v),
            product(flipped(d_a), u),
        )
        core = product(flipped(u), right)
        # The symmetric part turns U and V the same way, and the skew part opposite ways.
        together = spacing.over_gaps(0.5 * (core + flipped(core)))
        apart = spacing.over_sums(0.5 * (core - flipped(core)))

        def turned(vectors: Value, within: Value, outwards: Value) -> Value:
            rows, columns = vectors.shape
            factors = select(rows > columns, spacing.reciprocal(s), 0)
            return product(vectors, within) + scale(by_column(b, factors, rows), outwards)

        d_u = turned(u, together + apart, right - product(u, core))
        d_v = turned(v, together - apart, left - product(v, flipped(core)))
        d_both = update.apply(b, [Span(ZERO, a.shape[0]), None], zeros_like(b, op.result), d_u)
        return update.apply(b, [Span(*a.shape), None], d_both, d_v)

    def expand(self, b: Builder, op: Op) -> Value:
        a = op.operands[0]
        return rows_of(b, routines.thin_svd(a), a.shape[0] + a.shape[1])


def _sides(b: Builder, a: Value, vectors: Value) -> tuple[Value, Value]:
    rows, columns = a.shape
    return rows_of(b, vectors, rows), rows_of(b, vectors, columns, start=rows)


def constant_svd(b: Builder, a: Value) -> tuple[Value, Value, Value]:
    """U, the values and V, without derivatives."""
    packed = routines.thin_svd(a)
    u, v = _sides(b, a, packed)
    return u, row_at(b, packed, a.shape[0] + a.shape[1]), v


class _Spacing:
    """Divides by the differences and sums of values, with NaN where those are only rounding."""

    def __init__(self, b: Builder, values: Value, resolution: float) -> None:
        (order,) = values.shape
        self.own, self.other = by_column(b, values, order), by_row(b, values, order)
        self.is_same = on_diagonal(b, order)
        self.noise = resolution * _largest_magnitude(b, values)

    def is_zero(self, x: Value) -> Value:
        return absolute(x) <= self.noise

    def repeated(self) -> Value:
        return sum_(convert(self.is_zero(self.own - self.other), dtype=FLOAT), axes=(0,)) > 1

    def reciprocal(self, x: Value) -> Value:
        return nan_where(self.is_zero(x), 1 / select(self.is_zero(x), 1, x))

    def over_gaps(self, tangent: Value) -> Value:
        return scale(select(self.is_same, 0, self.reciprocal(self.own - self.other)), tangent)

    def over_sums(self, tangent: Value) -> Value:
        return scale(select(self.is_same, 0, self.reciprocal(self.own + self.other)), tangent)


def _largest_magnitude(b: Builder, ordered: Value) -> Value:
    def of_the_ends() -> list[Value]:
        first, last = (load(ordered, [k]) for k in (ZERO, ordered.shape[0] - 1))
        return [maximum(absolute(first), absolute(last))]

    return b.branch(ordered.shape[0] > 0, of_the_ends, lambda: [const(0, FLOAT)])[0]


class PseudoInverse(MatrixOperation):
    """pseudo_inverse(a, cutoff; is_wide). Its rule holds only if all that is cut off is zero."""

    def infer(self, op: Op) -> Signature:
        return FLOAT, op.operands[0].shape[::-1]

    def jvp(self, b: Builder, op: Op, tangents: Tangents) -> Value | None:
        # dP = -P da P + P P' da' (I - a P) + (I - P a) da' P' P, in an order that suits a tall `a`.
        a, p, d_a = op.operands[0], op.result, tangents[0]
        if d_a is None:
            return None
        if op["is_wide"]:
            a, p, d_a = map(flipped, (a, p, d_a))
        first, last = product(p, flipped(p), flipped(d_a)), product(flipped(d_a), flipped(p), p)
        inner = product(first, a) + product(p, d_a)
        d_p = first + last - product(inner, p) - product(p, a, last)
        return flipped(d_p) if op["is_wide"] else d_p

    def expand(self, b: Builder, op: Op) -> Value:
        a, cutoff = op.operands
        u, s, v = constant_svd(b, a)
        reciprocals = select(s <= cutoff, 0, 1 / s)
        return product(v * by_column(b, reciprocals, a.shape[1]), flipped(u))


class Complement(MatrixOperation):
    """complement(basis, a, is_unique): `basis`, as the vectors orthogonal to the columns of `a`.

    There is a derivative only if `is_unique`: one vector completes a matrix of full rank.
    """

    def jvp(self, b: Builder, op: Op, tangents: Tangents) -> Value | None:
        (_, a, is_unique), d_a = op.operands, tangents[1]
        assert d_a is not None
        inverse = pseudo_inverse(a, const(0, FLOAT), is_wide=False)
        turning = -product(flipped(inverse), product(flipped(d_a), op.result))
        # The factor comes before and after the sum, so that nothing cancels in either mode.
        undefined = nan_where(~is_unique, 0)
        moved = b.emit(full, total(scale(undefined, d_a)), *op.result.shape)
        return turning + scale(undefined, moved)

    def expand(self, b: Builder, op: Op) -> Value:
        return op.operands[0]


eigenvalues = Eigenvalues("eigenvalues")
eigenvectors = Eigenvectors("eigenvectors")
singular_values = SingularValues("singular_values")
singular_vectors = SingularVectors("singular_vectors")
pseudo_inverse = PseudoInverse("pseudo_inverse")
complement = Complement("complement")
