"""What a call in `@njit` code becomes: a small jitted function that leads to a frozen one."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import cgutils, typing
from numba.extending import box, intrinsic, lower_builtin, models, overload, register_model
from numba.np.numpy_support import as_dtype

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.records import Complex, Packed
from s2sgrad.core.trees import children
from s2sgrad.deploy.freshness import reference_to
from s2sgrad.deploy.links import Entry
from s2sgrad.deploy.native_calls import NativeCall
from s2sgrad.deploy.njit_views import Root, ViewWriter, form_of, is_array, read_only, roots_of
from s2sgrad.deploy.script import define, tuple_of
from s2sgrad.runtime.frozen import Frozen
from s2sgrad.signature.guards import Container, Leaf, Place
from s2sgrad.signature.placeholders import Argument, Output, Parameter, Shared


def adapter(
    frozen: Frozen, keys: Sequence[Any], kinds: Sequence[Any], live: Callable[..., Any]
) -> Entry:
    """The entry that takes the arguments with those `keys`, of those Numba types.

    It reads the other arguments from Python. `live` makes the same call from Python.
    """
    parameters = {f"argument_{k}": kind for k, kind in enumerate(kinds)}
    call, backward = _Call(frozen, parameters), frozen.program.backward
    for key, name in zip(keys, parameters, strict=True):
        # Numba's types have fixed all that is static.
        call.unpack(frozen.arguments[key], name, Place(is_loose=True))
    if frozen.leaves_traces:
        call.before_raising = functools.partial(_repeat_in_python, live, kinds)
    call.perform()
    result = call.packed(frozen.result)
    if backward is not None:
        count = len(backward.dtypes)
        shapes = (f"outputs[{k}].shape" if call.values[k].rank else "()" for k in range(count))
        kept = tuple_of([tuple_of(call.outputs[count:]), tuple_of(shapes)])
        result += f", {call.name_for(_pullback_maker(frozen))}({kept})"
    call.lines.append(f"return {result}")
    return call.entry(parameters)


def _repeat_in_python(
    live: Callable[..., Any], kinds: Sequence[Any], context: Any, builder: Any
) -> None:
    """Generates a call of `live` with the adapter's own arguments, after a kernel has raised.

    Frozen code has changed nothing. The live call makes the writes that precede the exception.
    """

    def call(arguments: tuple[Any, ...]) -> None:
        # A `try` in `@njit` code can catch the kernel's exception, but not one that Python holds.
        with contextlib.suppress(Exception):
            live(*arguments)

    python, kind = context.get_python_api(builder), types.Tuple(kinds)
    _, *given = context.call_conv.decode_arguments(builder, (types.intp, *kinds), builder.function)
    arguments = context.make_tuple(builder, kind, given)
    context.nrt.incref(builder, kind, arguments)
    lock = python.gil_ensure()
    boxed = python.from_native_value(kind, arguments, context.get_env_manager(builder))
    result = python.call_function_objargs(reference_to(context, builder, call), [boxed])
    python.decref(boxed)
    python.decref(result)
    python.gil_release(lock)
    with builder.if_then(cgutils.is_null(builder, result)):
        context.call_conv.return_exc(builder)


class _Call(NativeCall):
    """Checks structure as it writes the call, since Numba's types tell it."""

    def __init__(self, frozen: Frozen, parameters: dict[str, Any]) -> None:
        super().__init__(frozen)
        self.kinds = dict(parameters)  # Numba's type for each variable that holds an argument.
        self.wholes: dict[
            tuple[int, int], str
        ] = {}  # Complex arguments, by their parts' positions.

    def leaf(self, guard: Leaf, name: str) -> None:
        spec, kind = guard.like, self.kinds[name]
        rank, dtype = len(spec.type.sizes), spec.type.dtype
        if getattr(kind, "ndim", 0) != rank:
            raise TypeError(f"an array of {rank} dimensions is needed, not {kind}")
        scalar = self.name_for(dtype.type)
        if not rank:
            value = (
                f"{scalar}({name}[()])" if isinstance(kind, types.Array) else f"{scalar}({name})"
            )
        else:
            value = name if as_dtype(kind.dtype) == dtype else f"{name}.astype({scalar})"
            value = value if kind.layout == "C" else f"np.ascontiguousarray({value})"
        self.names[spec.source], self.originals[spec.source] = self.claim(name), name
        self.lines.append(f"{self.names[spec.source]} = {value}")

    def container(self, guard: Container, name: str, parts: list[str]) -> None:
        like, kind = guard.like, self.kinds[name]
        if isinstance(like, Complex):
            self.wholes[like.real.source, like.imag.source] = name
            self.kinds |= dict.fromkeys(parts, _part_of(kind))
            self.lines.append(f"{tuple_of(parts)} = {name}.real, {name}.imag")
        elif isinstance(kind, types.BaseTuple) and len(kind) == len(parts):
            self.kinds.update(zip(parts, kind, strict=True))
            self.lines += [f"{part} = {name}[{k}]" for k, part in enumerate(parts)]
        else:
            raise TypeError(f"a tuple of {len(parts)} is needed, not {kind}")

    def packed(self, tree: Any) -> str:
        if isinstance(tree, Output):
            return self.outputs[tree.position]
        if is_array(tree, self.values):
            return self.viewed(tree, {x: self.root(x) for x in roots_of(tree, self.values)})
        if isinstance(tree, Complex):
            return self.complex_view(tree) or self.joined(tree.real, tree.imag)
        if isinstance(tree, Argument):
            return self.packed(tree.copy)
        if isinstance(tree, Packed) and not tree.axis:
            return f"list({self.packed(tree.values)})"
        if type(tree) in (Shared, tuple, list):
            return super().packed(tree)
        if children(tree) is None:
            return self.name_for(tree)
        if isinstance(tree, tuple):
            return self.name_for(type(tree)) + super().packed(tree)
        raise UnsupportedError(
            f"@njit code cannot take a {type(tree).__name__} as a result",
            "Return numbers and arrays, or tuples or named tuples of them.",
        )

    def root(self, root: Root) -> str:
        return (self.outputs if isinstance(root, Output) else self.originals)[root.position]

    def joined(self, real: Any, imag: Any) -> str:
        return self.name_for(_complex) + self.packed((real, imag))

    def viewed(self, tree: Any, roots: dict[Root, str]) -> str:
        text = ViewWriter(self, roots).spelled(tree)
        # Nothing would keep a global alive for a view of it, and a write to a copy would be lost.
        is_owned = all(isinstance(x, Output) or x.position in self.passed for x in roots)
        return text if is_owned else f"{self.name_for(read_only)}({text}.copy())"

    def complex_view(self, tree: Complex) -> str | None:
        """A view of a complex argument, if the parts of `tree` are the same view of its parts."""
        parts, values, roots = (tree.real, tree.imag), self.values, dict[Root, str]()
        if not is_array(tree.real, values) or len({form_of(x, values) for x in parts}) > 1:
            return None
        for x, y in zip(*(roots_of(each, values) for each in parts), strict=True):
            if isinstance(x, Output) and isinstance(y, Output):
                roots[x] = self.joined(x, y)
            elif type(x) is type(y) and (x.position, y.position) in self.wholes:
                roots[x] = self.wholes[x.position, y.position]
            else:
                return None
        is_view = any(isinstance(each, Parameter) for each in roots)
        return self.viewed(tree.real, roots) if is_view else None


def _part_of(kind: Any) -> Any:
    if isinstance(kind, types.Array):
        return kind.copy(dtype=_part_of(kind.dtype), layout="A")
    return getattr(kind, "underlying_float", kind)


def _complex(real: Any, imag: Any) -> Any:
    """`real + 1j * imag`, where either may be infinite."""


@overload(_complex)
def _complex_for(real, imag):  # type: ignore[no-untyped-def]
    if not isinstance(real, types.Array):
        return lambda real, imag: complex(real, imag)
    dtype = np.result_type(as_dtype(real.dtype), np.complex64)

    def joined(real, imag):  # type: ignore[no-untyped-def]
        whole = np.empty(real.shape, dtype)
        for k in range(real.size):
            whole.flat[k] = complex(real.flat[k], imag.flat[k])
        return whole

    return joined


class _PullbackType(types.Callable):  # type: ignore[misc]
    """A pullback in `@njit` code. It holds `kept`: the residuals, and the results' shapes."""

    def __init__(self, frozen: Frozen, kept: Any) -> None:
        super().__init__(f"pullback {id(frozen)} of {kept}")
        self.frozen, self.kept = frozen, kept
        self.adapter = functools.cache(functools.partial(_backward, frozen))

    def get_call_type(self, context: Any, args: Any, kws: Any) -> Any:
        (cotangent,) = map(types.unliteral, args)
        inner = types.Dispatcher(self.adapter(cotangent))
        returned = inner.get_call_type(context, (self.kept, cotangent), {}).return_type
        return typing.signature(returned, cotangent, recvr=self)

    def get_call_signatures(self) -> Any:
        return [], True

    def get_impl_key(self, signature: Any) -> Any:
        return _PullbackType


@register_model(_PullbackType)
class _PullbackModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _PullbackType) -> None:
        super().__init__(manager, kind, [("kept", kind.kept)])


@box(_PullbackType)
def _box(kind: _PullbackType, value: Any, converter: Any) -> Any:
    converter.context.nrt.decref(converter.builder, kind, value)
    converter.pyapi.err_set_string("PyExc_TypeError", "a pullback cannot leave @njit code")
    return converter.pyapi.get_null_object()


@lower_builtin(_PullbackType, _PullbackType, types.Any)
def _pull_back(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
    pullback, cotangent = signature.args
    inner = signature.return_type(pullback.kept, cotangent)
    function = context.get_function(types.Dispatcher(pullback.adapter(cotangent)), inner)
    return function(builder, [builder.extract_value(operands[0], 0), operands[1]])


def _pullback_maker(frozen: Frozen) -> Any:
    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        context.nrt.incref(builder, signature.args[0], operands[0])
        blank = context.get_constant_null(signature.return_type)
        return builder.insert_value(blank, operands[0], 0)

    return intrinsic(lambda context, kept: (_PullbackType(frozen, kept)(kept), generate))


def _backward(frozen: Frozen, kind: Any) -> Any:
    call, backward = _Call(frozen, {"cotangent": kind}), frozen.program.backward
    assert backward is not None
    count = len(backward.dtypes)
    residuals = [f"kept[0][{k}]" for k in range(len(call.values) - count)]
    call.pull_back("cotangent", residuals, [f"kept[1][{k}]" for k in range(count)])
    return numba.njit(define("pull_back", ["kept", "cotangent"], call.lines, call.namespace))
