"""LAPACK's routines. Each packs its results into one matrix, and none raises."""

from collections.abc import Callable, Sequence

from s2sgrad.ir.nodes import Op, Value
from s2sgrad.primitives.linalg.matrices import Sized
from s2sgrad.primitives.logic import minimum
from s2sgrad.primitives.spelling import slots


class Routine(Sized):
    """A call to the support function of its name, with the operands and then the attributes."""

    differentiable = False
    cost = 100.0

    def __init__(self, name: str, shape: Callable[..., Sequence[Value]], arity: int = 1) -> None:
        super().__init__(name)
        self.shape, self.arity = shape, arity

    def sizes(self, op: Op) -> Sequence[Value]:
        return self.shape(*op.operands, **op.attributes)

    def spell(self, op: Op, target: str) -> str:
        keywords = [f"{name}={value!r}" for name, value in op.attributes.items()]
        name = f"{self.name}_in_parallel" if "threads" in op.attributes else self.name
        return f"{name}({', '.join([*slots(range(self.arity)), *keywords])})"


def _like_first(first: Value, *operands: Value, **attributes: bool) -> Sequence[Value]:
    return first.shape


def _with_a_row(a: Value, **attributes: bool) -> Sequence[Value]:
    return a.shape[0] + 1, a.shape[1]


def _thin_svd_shape(a: Value) -> Sequence[Value]:
    return a.shape[0] + a.shape[1] + 1, minimum(*a.shape)


def _band_factors_shape(bands: Value, above: Value) -> Sequence[Value]:
    return bands.shape[1], 2 * bands.shape[0] - above


# (a): the transpose of L and U in one square, then a row of the pivots.
lu_factor = Routine("lu_factor", _with_a_row)
# (b, factors; transposed)
lu_solve = Routine("lu_solve", _like_first, arity=2)
# (a): L, from the lower triangle. Its diagonal has a negative element if there is no such factor.
cholesky_factor = Routine("cholesky_factor", _like_first)
# (b, a; lower, unit, transposed), and on `cpu` perhaps `threads`.
triangular_solve = Routine("triangular_solve", _like_first, arity=2)
# (x, b): `x`, but zero in each column where `b` is.
keep_zero_columns = Routine("keep_zero_columns", _like_first, arity=2)

# (bands, above): a row for each column of the matrix, whose pivot is last.
band_factor = Routine("band_factor", _band_factors_shape, arity=2)
# (b, factors, above; transposed)
band_solve = Routine("band_solve", _like_first, arity=3)
# (bands): the diagonal of `cholesky_factor`, from the bands on and below the diagonal.
band_cholesky_diagonal = Routine("band_cholesky_diagonal", lambda bands: bands.shape[1:])

# (a, columns): so many columns of Q, for a matrix that is not wide.
householder_basis = Routine("householder_basis", lambda a, columns: (a.shape[0], columns), arity=2)

# These give NaN if they do not converge.
# (a): in ascending order.
symmetric_values = Routine("symmetric_values", lambda a: a.shape[:1])
# (a; lower, by_mrrr): the vectors, then a row of the values. The attributes decide only signs.
symmetric_system = Routine("symmetric_system", _with_a_row)
# (a): in descending order.
svd_values = Routine("svd_values", lambda a: [minimum(*a.shape)])
# (a): U, then V, then a row of the values.
thin_svd = Routine("thin_svd", _thin_svd_shape)
# (a; left): all of U, or all of V.
full_svd = Routine("full_svd", lambda a, left: [a.shape[0 if left else 1]] * 2)
