"""`np.matrix`: an array that keeps two axes, and whose `*` is the matrix product."""

from typing import Any

import numpy as np

from s2sgrad.library.numpy.classes import (
    ArrayClass,
    read_only,
    require_plain,
    unsupported,
)
from s2sgrad.library.registry import implements, stands_for

_GIVE_MATRICES = (np.dot, np.linalg.inv, np.linalg.pinv, np.linalg.matrix_power, np.linalg.cholesky)
_GIVE_PLAIN_ARRAYS = (np.linalg.det, np.linalg.slogdet, np.linalg.norm, np.trace, np.outer)


@stands_for(np.matrix)
class Matrix(ArrayClass):
    def __init__(self, values: Any) -> None:
        self.plain = values

    @staticmethod
    def lifted(obj: Any) -> Any:
        return Matrix(read_only(obj.A))

    def __reduce__(self) -> Any:
        return np.asmatrix, (self.plain,)

    def by_ufunc(self, ufunc: Any, *operands: Any) -> Any:
        return _with_two_axes(ufunc(*[_plain(each) for each in operands]))

    def by_operator(self, ufunc: Any, *operands: Any) -> Any:
        if ufunc is np.power:
            if operands[0] is not self:
                return NotImplemented
            return Matrix(np.linalg.matrix_power(self.plain, operands[1]))
        if ufunc is not np.multiply:
            return self.by_ufunc(ufunc, *operands)
        a, b = _plain(operands[0]), _plain(operands[1])
        return _with_two_axes(np.dot(a, b if np.isscalar(b) else matrix(b, copy=False).plain))

    def by_function(self, function: Any, arguments: Any, keywords: Any) -> Any:
        if not arguments or "out" in keywords:
            return NotImplemented
        if function is np.matrix or function is np.asmatrix:
            return function(_plain(arguments[0]), *arguments[1:], **keywords)
        if function is np.ravel or function is np.diagonal or function is np.diag:
            return function(self.plain, *arguments[1:], **keywords)
        if function is np.linalg.solve and len(arguments) == 2:
            solution = function(_plain(arguments[0]), _plain(arguments[1]))
            return Matrix(solution) if isinstance(arguments[1], np.matrix) else solution
        if function in _GIVE_MATRICES or function in _GIVE_PLAIN_ARRAYS:
            plain = [_plain(x) if isinstance(x, np.ndarray) else x for x in arguments]
            result = function(*plain, **keywords)
            return _with_two_axes(result) if function in _GIVE_MATRICES else result
        if function is np.concatenate or function is np.hstack or function is np.vstack:
            plain = [_plain(each) for each in arguments[0]]
            return _with_two_axes(function(plain, *arguments[1:], **keywords))
        return super().by_function(function, arguments, keywords)

    def in_place(self, ufunc: Any, other: Any) -> None:
        if ufunc is np.multiply or ufunc is np.power:
            self.plain[...] = self.by_operator(ufunc, self, other).plain
        else:
            ufunc(self.plain, _plain(other), out=self.plain)

    def __array__(self) -> Any:
        return self.plain

    def __getitem__(self, key: Any) -> Any:
        part = self.plain[_plain_key(key)]
        return _with_two_axes(part[:, None] if np.ndim(part) == 1 and _is_column(key) else part)

    def __setitem__(self, key: Any, value: Any) -> None:
        if _is_column(key) and isinstance(key[0], slice):
            self[key].plain[...] = _plain(value)
        else:
            self.plain[_plain_key(key)] = _plain(value)

    def __float__(self) -> float:
        return float(self.plain)

    def item(self, *position: Any) -> Any:
        return self.plain.item(*position)

    def tolist(self) -> Any:
        return self.plain.tolist()

    def dot(self, b: Any) -> Any:
        return self.by_function(np.dot, (self, b), {})

    def view(self, dtype: Any = None) -> Any:
        return self.plain if dtype is np.ndarray else matrix(self.plain.view(dtype), copy=False)

    def _inverse(self) -> Any:
        rows, columns = self.shape
        return Matrix(np.linalg.inv(self.plain) if rows == columns else np.linalg.pinv(self.plain))

    def _adjoint(self) -> Any:
        return self.transpose().conj() if self.dtype.kind == "c" else self.transpose()

    def _as_vector(self) -> Any:
        return self.plain.ravel()

    @property
    def shape(self) -> Any:
        return self.plain.shape

    @property
    def dtype(self) -> Any:
        return self.plain.dtype

    @property
    def real(self) -> Any:
        return Matrix(self.plain.real)

    @property
    def imag(self) -> Any:
        return Matrix(self.plain.imag)

    A, A1, H = property(__array__), property(_as_vector), property(_adjoint)
    I = property(_inverse)  # noqa: E741


def _define_rearrangement(name: str) -> None:
    def rearrange(self: Any, *arguments: Any, **keywords: Any) -> Any:
        return _with_two_axes(getattr(self.plain, name)(*arguments, **keywords))

    setattr(Matrix, name, rearrange)


def _define_reduction(name: str) -> None:
    def reduce(self: Any, axis: Any = None, *rest: Any, **keywords: Any) -> Any:
        method = getattr(self.plain, name)
        return _with_two_axes(method(axis, *rest, keepdims=axis is not None, **keywords))

    setattr(Matrix, name, reduce)


_REARRANGEMENTS = (
    "astype clip conj conjugate copy cumsum diagonal flatten ravel reshape round transpose"
)
for _name in _REARRANGEMENTS.split():
    _define_rearrangement(_name)
for _name in "all", "any", "argmax", "argmin", "max", "mean", "min", "prod", "std", "sum", "var":
    _define_reduction(_name)


def _plain(a: Any) -> Any:
    if type(a) is np.matrix:
        return (a if isinstance(a, Matrix) else Matrix.lifted(a)).plain
    require_plain(a, "a matrix")
    return a


def _is_column(key: Any) -> bool:
    return isinstance(key, tuple) and len(key) > 1 and np.isscalar(key[1])


def _plain_key(key: Any) -> Any:
    if isinstance(key, tuple):
        return tuple(_plain_key(each) for each in key)
    return _plain(key) if isinstance(key, np.matrix) else key


def _with_two_axes(a: Any) -> Any:
    """A result as a matrix, unless it is a number."""
    if np.ndim(a) > 2:
        unsupported("a matrix with more than two axes")
    return Matrix(np.atleast_2d(a)) if np.ndim(a) else a


@implements(np.matrix)
def matrix(data: Any, dtype: Any = None, copy: bool = True) -> Any:
    values = np.array(data, dtype, copy=copy or None)
    # NumPy copies a converted array, and any array unless told not to, in row-major order.
    return _with_two_axes(np.atleast_2d(values.copy() if copy else values))


@implements(np.asmatrix)
def asmatrix(data: Any, dtype: Any = None) -> Any:
    return matrix(data, dtype, copy=False)
