"""Functions that take or give functions, and the methods of named tuples."""

import contextlib
import copy
import dataclasses
import functools
import math
import operator
import typing
from typing import Any

import numpy as np

from s2sgrad.library.intrinsics import may_be_integer, refuse, run_when_compiling, stretched
from s2sgrad.library.registry import implements


def applied(function: Any, arguments: Any, keywords: Any) -> Any:
    return function(*arguments, **keywords)


def tried_attribute(obj: Any, name: str, default: Any) -> Any:
    try:
        return getattr(obj, name)
    except AttributeError:
        return default


class GeneratorContext:
    """What a function under `contextlib.contextmanager` gives. Only `with` can use it."""

    def __init__(self, function: Any, /, *arguments: Any, **keywords: Any) -> None:
        self.steps = function(*arguments, **keywords)


@implements(contextlib.contextmanager)
def context_manager(func: Any) -> Any:
    return functools.partial(GeneratorContext, func)


@implements(contextlib.nullcontext)
def null_context(enter_result: Any = None) -> Any:
    return GeneratorContext(_once, enter_result)


def _once(obj: Any) -> Any:
    yield obj


class Globals:
    """What `globals()` gives, as far as single names go."""

    def __init__(self, module: Any) -> None:
        self._module = module

    def __contains__(self, name: str) -> bool:
        return hasattr(self._module, name)

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            raise KeyError(name)
        return getattr(self._module, name)

    def __setitem__(self, name: str, obj: Any) -> None:
        setattr(self._module, name, obj)

    def get(self, name: str, default: Any = None) -> Any:
        return getattr(self._module, name, default)


def intercepted_attribute(interceptor: Any, fallback: Any, name: str) -> Any:
    try:
        return interceptor(name)
    except AttributeError:
        return fallback(name)


@implements(typing.cast)
def cast(typ: Any, val: Any) -> Any:
    return val


def gives_attribute(obj: Any, name: str) -> bool:
    try:
        getattr(obj, name)
    except AttributeError:
        return False
    return True


@implements(functools.reduce)
def reduce(function: Any, iterable: Any, /, *initial: Any) -> Any:
    # In a tuple, since a total may itself be None.
    total = initial or None
    for item in iterable:
        total = (item if total is None else function(total[0], item),)
    if total is None:
        raise TypeError("reduce() of empty iterable with no initial value")
    return total[0]


@implements(functools.wraps)
def wraps(wrapped: Any) -> Any:
    return lambda wrapper: wrapper


@implements(operator.itemgetter)
def item_getter(*keys: Any) -> Any:
    return lambda obj: obj[keys[0]] if len(keys) == 1 else tuple(obj[key] for key in keys)


@implements(operator.attrgetter)
def attribute_getter(name: str, /) -> Any:
    return lambda obj: functools.reduce(getattr, name.split("."), obj)


@implements(np.vectorize)
def vectorize(
    pyfunc: Any, otypes: Any = None, *, excluded: Any = None, signature: Any = None
) -> Any:
    if signature is not None:
        refuse("np.vectorize is supported for functions of numbers", "Use a loop.")
    return functools.partial(_vectorized_by_numpy, pyfunc, otypes, tuple(excluded or ()))


def _by_position(function: Any, excluded: Any, arguments: Any, keywords: Any) -> tuple[Any, Any]:
    """The broadcast shape, and what calls `function` on the elements at a flat position in it."""
    given = dict(enumerate(arguments)) | keywords
    mapped = [key for key in given if key not in excluded]
    shape = np.broadcast_shapes(*[np.shape(given[key]) for key in mapped])
    columns = {key: np.ravel(stretched(given[key], shape)) for key in mapped}

    def at(k: int, as_python: bool = False) -> Any:
        row = given | {key: x[k].item() if as_python else x[k] for key, x in columns.items()}
        return function(
            *[row[key] for key in range(len(arguments))], **{key: row[key] for key in keywords}
        )

    return shape, at


def vectorized(
    function: Any, dtype: Any, excluded: Any, /, *arguments: Any, **keywords: Any
) -> Any:
    """Apply `function` to each element, as `numba.vectorize` does."""
    shape, at = _by_position(function, excluded, arguments, keywords)
    return np.array([at(k) for k in range(math.prod(shape))], dtype).reshape(shape)[()]


def _vectorized_by_numpy(
    function: Any, otypes: Any, excluded: Any, /, *arguments: Any, **keywords: Any
) -> Any:
    """NumPy finds the dtypes by a trial on its own numbers, and then passes Python's."""
    if all(key in excluded for key in (*range(len(arguments)), *keywords)):
        return function(*arguments, **keywords)
    shape, at = _by_position(function, excluded, arguments, keywords)
    trials: Any = None
    if otypes is None:
        if math.prod(shape) == 0:
            raise ValueError("np.vectorize needs `otypes` for an empty input")
        trials = _outputs(at(0))
        otypes = [np.asarray(each).dtype for each in trials]
    rows = [_outputs(at(k, as_python=True)) for k in range(math.prod(shape))]
    results = []
    for place, dtype in enumerate(tuple(otypes)):
        values = np.array([row[place] for row in rows], dtype)
        if trials is not None:
            check_first_result(trials[place], values)
        results.append(values.reshape(shape)[()])
    return tuple(results) if len(results) > 1 else results[0]


def _outputs(result: Any) -> tuple[Any, ...]:
    return result if isinstance(result, tuple) else (result,)


def check_first_result(first: Any, results: Any) -> None:
    """Refuse results that NumPy would truncate, since it gives all the dtype of the first."""
    is_mixed = may_be_integer(first) and results.dtype.kind == "f"
    if is_mixed and first == np.floor(first) and np.any(results != np.floor(results)):
        refuse(
            "the first result may be an integer, and NumPy would then truncate all the others",
            "Return 0.0 and not 0.",
        )


@implements(dataclasses.astuple)
def astuple(obj: Any) -> Any:
    return tuple(asdict(obj).values())


@implements(dataclasses.asdict)
def asdict(obj: Any) -> Any:
    values = {name: getattr(obj, name) for name in _field_names(type(obj))}
    if any(not (np.isscalar(each) or isinstance(each, np.ndarray)) for each in values.values()):
        refuse("this is supported for a dataclass of numbers and arrays", "Read its fields.")
    return {name: copy.copy(each) for name, each in values.items()}


@run_when_compiling
def _field_names(kind: Any) -> tuple[str, ...]:
    return tuple(field.name for field in dataclasses.fields(kind))


def _replace(record: Any, /, **changes: Any) -> Any:
    return type(record)(**(_as_dict(record) | changes))


def _as_dict(record: Any) -> Any:
    return dict(zip(record._fields, record, strict=True))


NAMED_TUPLE_METHODS = {
    "_replace": _replace,
    "_asdict": _as_dict,
    "_make": lambda kind, iterable: kind(*iterable),
}


def with_arguments(function: Any, args: Any) -> Any:
    """`function` with the extra arguments `args` bound, as SciPy's solvers pass them."""
    extra = args if isinstance(args, tuple) else (args,)
    return None if function is None else lambda x: function(x, *extra)
