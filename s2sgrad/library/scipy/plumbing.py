"""The private helpers with which SciPy's Python handles arrays of any package, for NumPy's alone.

Their names change between releases, so one that is missing is passed over.
"""

from collections.abc import Callable
from importlib import import_module
from types import FunctionType
from typing import Any

import numpy as np

from s2sgrad.library.promotion import common_dtype
from s2sgrad.library.registry import F, implements

# In some releases, the namespace of the array API has NumPy's own function.
_NUMPYS = [each for each in vars(np).values() if callable(each)]


def private(module: str, name: str) -> list[Any]:
    """The object of that dotted name in a module of SciPy's, in a list that is empty without it."""
    try:
        found = import_module(f"scipy.{module}")
        for part in name.split("."):
            found = getattr(found, part)
    except (ImportError, AttributeError):
        return []
    return [found]


def unregistered(function: Any) -> Any:
    """A copy of `function`, which the frontend reads or leaves to Python as if it were unknown."""
    code, closure = function.__code__, function.__closure__
    copy = FunctionType(code, function.__globals__, None, function.__defaults__, closure)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def _replaces(*names: str, module: str = "_lib._array_api") -> Callable[[F], F]:
    found = [each for name in names for each in private(module, name)]
    return implements(*(each for each in found if each not in _NUMPYS))


def _always(answer: Any) -> Any:
    return lambda *arguments, **keywords: answer


def _without_device(function: Any) -> Any:
    def call(*arguments: Any, device: Any = None, **keywords: Any) -> Any:
        if device not in (None, "cpu"):
            raise ValueError("the only device is 'cpu'")
        return function(*arguments, **keywords)

    return call


_OTHER_PACKAGES = """is_array_api_strict is_cupy is_dask is_jax is_marray is_torch is_lazy_array
is_cupy_array is_dask_array is_jax_array is_torch_array"""
_MAKERS = "arange astype empty empty_like full full_like linspace ones ones_like zeros zeros_like"

for _namespace in private("_lib._array_api", "np_compat"):
    _compat = _namespace.__package__.removeprefix("scipy.").removesuffix(".numpy")
    _replaces("array_namespace")(_always(_namespace))
    _replaces("array_namespace", module=_compat)(_always(_namespace))
_replaces("xp_device", "xp_result_device")(_always("cpu"))
_replaces(*_OTHER_PACKAGES.split())(_always(False))
_replaces("is_numpy")(_always(True))
_replaces("xp_size")(lambda x: x.size)
for _name in _MAKERS.split():
    _replaces(f"np_compat.{_name}")(_without_device(getattr(np, _name)))


@_replaces("np_compat.asarray")
@_without_device
def asarray(obj: Any, /, *, dtype: Any = None, copy: bool | None = None) -> Any:
    return np.array(obj, dtype) if copy else np.asarray(obj, dtype)


@_replaces("xpx.apply_where")
def apply_where(
    cond: Any, args: Any, f1: Any, f2: Any = None, /, *, fill_value: Any = None, xp: Any = None
) -> Any:
    """Both functions act on each element by itself, so they may as well be given all."""
    if (f2 is None) == (fill_value is None):
        raise TypeError("exactly one of `f2` and `fill_value` must be given")
    arrays = [np.asarray(each) for each in (args if isinstance(args, tuple) else (args,))]
    result = np.where(cond, f1(*arrays), fill_value if f2 is None else f2(*arrays))
    return np.array(np.broadcast_arrays(result, *arrays)[0])


@_replaces("_lazyselect", module="_lib._util")
def lazyselect(condlist: Any, choicelist: Any, arrays: Any, default: Any = 0) -> Any:
    arrays = np.broadcast_arrays(*arrays)
    shape, vectors = arrays[0].shape, [each.flatten() for each in arrays]
    result = np.full(len(vectors[0]), default, np.result_type(np.float32, *arrays))
    for condition, function in zip(condlist, choicelist, strict=True):
        is_chosen = np.broadcast_to(condition, shape).flatten()
        result = np.where(is_chosen, function(*vectors), result).astype(result.dtype)
    return result.reshape(shape)


@_replaces("xp_result_type")
def result_type(*args: Any, force_floating: bool = False, xp: Any) -> Any:
    given = [np.asarray(x) if isinstance(x, (list, tuple)) else x for x in args if x is not None]
    return common_dtype([*given, 1.0] if force_floating else given)


@_replaces("xp_promote")
def promote(*args: Any, broadcast: bool = False, force_floating: bool = False, xp: Any) -> Any:
    dtype = result_type(*args, force_floating=force_floating, xp=xp)
    arrays = [None if x is None else np.asanyarray(x, dtype) for x in args]
    if broadcast:
        shape = np.broadcast_shapes(*[x.shape for x in arrays if x is not None])
        arrays = [None if x is None else np.broadcast_to(x, shape) for x in arrays]
    return arrays[0] if len(arrays) == 1 else tuple(arrays)
