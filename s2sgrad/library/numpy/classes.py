"""The base of the classes that stand for other kinds of arrays: masked, of objects, `np.matrix`.

The frontend gives such a class every operator, ufunc and known function of NumPy or SciPy that
meets an instance, so that none takes it for a plain array.
"""

from typing import Any

import numpy as np

from s2sgrad.library.intrinsics import is_constant, refuse, run_when_compiling

ARITHMETIC = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": np.power,
    "matmul": np.matmul,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
}
COMPARISONS = {
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
}
UNARY = {"neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert}

_CHANGE_THE_ARRAY = """byteswap fill harden_mask partition put resize set_fill_value setfield
setflags shrink_mask soften_mask sort unshare_mask"""
_CALL_THEIR_METHOD = """all any argmax argmin clip cumprod cumsum diagonal max mean min
nonzero prod ravel repeat reshape round squeeze std sum swapaxes take transpose var"""
_METHODS = {getattr(np, x): x for x in _CALL_THEIR_METHOD.split()}
_METHODS |= {np.amax: "max", np.amin: "min"}
_READ_THEIR_ATTRIBUTE = (np.shape, np.ndim, np.size, np.real, np.imag)


@run_when_compiling
def _role_of(kind: Any, name: str) -> str:
    """What `name` is to an instance of NumPy's class: absent, a method that only reads, or else."""
    if not hasattr(np.ones((1, 1)).view(kind), name):
        return "absent"
    is_method = callable(getattr(kind, name, None)) and not name.startswith("_")
    return "reader" if is_method and name not in _CHANGE_THE_ARRAY.split() else "other"


@run_when_compiling
def _method_for(function: Any) -> str | None:
    return _METHODS.get(function)


def unsupported(what: str) -> Any:
    return refuse(f"{what} is not supported", "Work on plain arrays of numbers.")


class ArrayClass:
    """A subclass has `shape`, `dtype` and `__array__`. Its `__reduce__` makes NumPy's own array."""

    shape: Any

    @staticmethod
    def lifted(obj: Any) -> Any:
        """The instance for an array that Python holds, or `obj` itself if there is none."""
        return obj

    def by_ufunc(self, ufunc: Any, *operands: Any) -> Any:
        """`ufunc(*operands)`, of which `self` is the first that is no plain array."""

    def by_function(self, function: Any, arguments: Any, keywords: Any) -> Any:
        """The result of a call that `self` is given to. With `NotImplemented`, it is unknown."""
        if function is np.array and arguments and not keywords.get("subok"):
            return function(plain_data(arguments[0]), *arguments[1:], **keywords)
        if function is np.asarray and arguments:
            return function(plain_data(arguments[0]), *arguments[1:], **keywords)
        if not arguments or arguments[0] is not self:
            return NotImplemented
        if (
            function is np.array
            and len(arguments) == 1
            and len(keywords) == 1 + ("copy" in keywords)
        ):
            return self.copy("K") if keywords.get("copy", True) else self
        if function in _READ_THEIR_ATTRIBUTE and len(arguments) == 1 and not keywords:
            return getattr(self, function.__name__)
        if function is np.asanyarray and len(arguments) == 1 and not keywords:
            return self
        if function is np.iscomplexobj:
            return self.dtype.kind == "c"
        if function is np.reshape and (len(arguments) != 2 or keywords):
            return NotImplemented
        if not is_constant(function) or _method_for(function) is None:
            return NotImplemented
        return getattr(self, _method_for(function) or "")(*arguments[1:], **keywords)

    def by_operator(self, ufunc: Any, *operands: Any) -> Any:
        return self.by_ufunc(ufunc, *operands)

    def in_place(self, ufunc: Any, other: Any) -> None:
        unsupported(f"`{ufunc.__name__}` in place on {type(self).__name__}")

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **keywords: Any) -> Any:
        dtype = keywords.pop("dtype", None)
        if method == "__call__" and not keywords and ufunc.nout == 1:
            result = self.by_ufunc(ufunc, *operands)
            if dtype is None or result.dtype == np.dtype(dtype):
                return result
        return unsupported(f"this use of `{ufunc.__name__}` on {type(self).__name__}")

    def __getattr__(self, name: str) -> Any:
        role = _role_of(type(self), name)
        if role == "absent":
            raise AttributeError(f"'{type(self).__name__}' object has no attribute '{name}'")
        if role != "reader":
            unsupported(f"`{name}` of {type(self).__name__}")
        return lambda *given, **named: getattr(type(self), name)(self, *given, **named)

    def __setattr__(self, name: str, value: Any) -> None:
        if _role_of(type(self), name) != "absent":
            unsupported(f"assigning to `{name}` of {type(self).__name__}")
        object.__setattr__(self, name, value)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Any:
        count = 1
        for length in self.shape:
            count *= length
        return count

    T = property(lambda self: self.transpose())

    def __len__(self) -> Any:
        if not self.ndim:
            raise TypeError("an array without axes has no length")
        return self.shape[0]

    def __iter__(self) -> Any:
        for k in range(len(self)):
            yield self.__getitem__(k)

    def __contains__(self, item: Any) -> Any:
        return unsupported(f"`in` on {type(self).__name__}")

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ValueError("only an array with one element has a truth value")
        return bool(self.item())

    def __copy__(self) -> Any:
        return self.copy("K")


def _define_operator(name: str, ufunc: Any) -> None:
    def forward(self: Any, *other: Any) -> Any:
        if other and getattr(type(other[0]), "__array_ufunc__", True) is None:
            return NotImplemented
        return self.by_operator(ufunc, self, *other)

    def reflected(self: Any, other: Any) -> Any:
        return self.by_operator(ufunc, other, self)

    def in_place(self: Any, other: Any) -> Any:
        self.in_place(ufunc, other)
        return self

    setattr(ArrayClass, f"__{name}__", forward)
    if name in ARITHMETIC:
        setattr(ArrayClass, f"__r{name}__", reflected)
        setattr(ArrayClass, f"__i{name}__", in_place)


for _name, _ufunc in (ARITHMETIC | COMPARISONS | UNARY).items():
    _define_operator(_name, _ufunc)


def require_plain(obj: Any, beside: str) -> None:
    """Refuses all but numbers, plain arrays and sequences. Any other may have its own rules."""
    is_array = type(obj) is np.ndarray and not isinstance(obj, ArrayClass)
    if not (is_array or isinstance(obj, (int, float, complex, np.generic, list, tuple, range))):
        unsupported(f"an object of type {type(obj).__name__} beside {beside}")


def read_only(a: Any) -> Any:
    """A copy of what Python holds, since a write to it would not reach the original."""
    a = np.array(a)
    np.real(a).setflags(write=False)
    return a


def plain_data(obj: Any) -> Any:
    """`obj` with its data in place of an instance, in lists and tuples too."""
    if isinstance(obj, (list, tuple)):
        return [plain_data(each) for each in obj]
    return obj.__array__() if isinstance(obj, ArrayClass) else obj
