"""Calls NumPy's functions on instances of subclasses of `np.ndarray`.

Some give another instance and some a plain array, and some use the subclass's own methods. A trial
of the real function, on small arrays of a subclass that only takes notes, tells which.
"""

import warnings
from typing import Any

import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.records import Complex
from s2sgrad.core.trees import assemble, map_instances, map_leaves
from s2sgrad.frontend.arrays.operands import type_of
from s2sgrad.frontend.constants import frozen
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.objects import subclasses
from s2sgrad.frontend.values.symbolic import Array, Number, Object
from s2sgrad.library.array_subclasses import viewed_as

_NOTICED_ANYWAY = ("__new__", "__init__", "__array_finalize__", "__getattribute__", "__hash__")


def call(cx: Context, function: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
    """The result, or `NotImplemented` if the function would use a method of a subclass."""
    instances: list[Object] = []

    def plain(obj: Any) -> Any:
        instances.extend([obj] * subclasses.is_array(obj))
        return subclasses.plain(cx, obj)

    given = [frozen(cx, each) for each in (tuple(arguments), keywords)]
    plain_arguments, plain_keywords = cx.thawed(map_leaves(plain, tuple(given)))
    used: list[str] = []
    probe = _probe_for(instances, used)
    examples = map_instances(
        Complex | Object | Array | Number, lambda x: _example(cx, x, probe), given
    )
    try:
        with warnings.catch_warnings(action="ignore"):
            trial = function(*examples[0], **examples[1])
    except Exception:
        raise UnsupportedError(
            f"{function.__name__} of {instances[0].description} is not supported",
            "Convert it with np.asarray.",
        ) from None
    if used:
        return NotImplemented
    result = cx.call(function, *plain_arguments, **cx.opened(plain_keywords))

    def like(obj: Any, example: Any) -> Any:
        if isinstance(example, tuple | list) and isinstance(items := cx.opened(obj), tuple | list):
            parts = list(map(like, items, example))
            return cx.new(list, parts) if isinstance(example, list) else assemble(obj, (), parts)
        if not isinstance(example, probe):
            return obj
        return cx.call(viewed_as, cx.call(np.asarray, obj), instances[0].kind, instances[0])

    return like(result, trial)


def _probe_for(instances: list[Object], used: list[str]) -> type:
    """A subclass that notes each use of a member that the classes of `instances` override."""

    def noting(name: str) -> property:
        def get(array: Any) -> Any:
            used.append(name)
            return getattr(np.asarray(array), name)

        return property(get)

    bases = {base for each in instances for base in each.kind.__mro__} - {np.ndarray, object}
    names = {name for base in bases for name in vars(base) if name in vars(np.ndarray)}
    names -= {*_NOTICED_ANYWAY, "__doc__", "__repr__", "__str__", "__module__"}
    return type("Probe", (np.ndarray,), {name: noting(name) for name in names})


def _example(cx: Context, obj: Any, probe: type) -> Any:
    if subclasses.is_array(obj):
        return np.asarray(_example(cx, subclasses.plain(cx, obj), probe)).view(probe)
    dtype, _ = type_of(cx, obj)
    shape = [each if isinstance(each, int) else 3 for each in cx.call(np.shape, obj)]
    if dtype.kind not in "fc":
        return np.full(shape, not shape or dtype.kind == "b", dtype)[()]
    numbers = np.ones(shape, dtype)
    return (numbers + np.eye(*shape[-2:], dtype=dtype) if shape[1:] else numbers)[()]
