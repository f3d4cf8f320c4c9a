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
from s2sgrad.deploy.njit_views import HELPERS, Template, is_array
from s2sgrad.deploy.script import tuple_of
from s2sgrad.runtime.frozen import Frozen, specs_in
from s2sgrad.signature.placeholders import Argument, Output, Parameter, Shared
from s2sgrad.signature.specs import Spec


def adapter(
    frozen: Frozen, keys: Sequence[Any], kinds: Sequence[Any], live: Callable[..., Any]
) -> Entry:
    """It takes the arguments with those `keys`, of those types. Python holds all others.

    `live` takes the same, and makes the call from Python.
    """
    call, program = _Call(frozen), frozen.program
    parameters = [f"argument_{k}" for k in range(len(keys))]
    for key, name, kind in zip(keys, parameters, kinds, strict=True):
        call.unpack(frozen.arguments[key], name, kind)
    call.passed = set(call.originals)
    for k, pair in call.left_out(call.names).items():
        call.names[k], call.originals[k] = pair
    if frozen.leaves_traces:
        call.before_raising = functools.partial(_repeat_in_python, live, kinds)
    call.perform(*([x[k] for k in sorted(x)] for x in (call.names, call.originals)))
    result = call.packed(frozen.result)
    if program.backward is not None:
        count = len(program.backward.dtypes)
        ranks = [each.rank for each in program.function.outputs]
        shapes = (f"outputs[{k}].shape" if ranks[k] else "()" for k in range(count))
        residuals = (f"outputs[{k}]" for k in range(count, len(ranks)))
        kept = tuple_of([tuple_of(residuals), tuple_of(shapes)])
        result += f", {call.name_for(_pullback_maker(frozen))}({kept})"
    call.lines.append(f"return {result}")
    return call.entry(dict(zip(parameters, kinds, strict=True)))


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
    def __init__(self, frozen: Frozen) -> None:
        super().__init__(frozen)
        # By position: the variable for each number and array, and where it came from.
        self.names: dict[int, str] = {}
        self.originals: dict[int, str] = {}
        self.passed: set[int] = set()  # The positions of the caller's own.
        self.shared: dict[Shared, str] = {}

    def unpack(self, tree: Any, source: str, kind: Any) -> None:
        items = children(tree)
        if isinstance(tree, Spec):
            name = self.names[tree.source] = f"leaf_{tree.source}"
            self.originals[tree.source] = source
            self.lines.append(f"{name} = {_converted(source, kind, tree)}")
        elif isinstance(tree, Complex):
            for part in ("real", "imag"):
                self.unpack(getattr(tree, part), f"{source}.{part}", _part_of(kind))
        elif items is not None and specs_in(tree):
            if not isinstance(kind, types.BaseTuple) or len(kind) != len(items):
                raise TypeError(f"a tuple of {len(items)} is needed, not {kind}")
            for k, item in enumerate(items.values()):
                self.unpack(item, f"{source}[{k}]", kind[k])

    def packed(self, tree: Any) -> str:
        items, outputs = children(tree), self.frozen.program.function.outputs
        if isinstance(tree, Output):
            return f"outputs[{tree.position}]"
        if is_array(tree, outputs):
            template = Template(tree, outputs)
            return self.viewed(template, list(map(self.root, template.roots)))
        if isinstance(tree, Complex) and (whole := self.complex_view(tree)):
            return whole
        if isinstance(tree, Argument):
            return self.packed(tree.copy)
        if isinstance(tree, Shared):
            if tree not in self.shared:
                name = self.shared[tree] = f"part_{len(self.shared)}"
                self.lines.append(f"{name} = {self.packed(tree.tree)}")
            return self.shared[tree]
        if items is None:
            return self.name_for(tree)
        if isinstance(tree, Packed) and not tree.axis:
            return f"list({self.packed(tree.values)})"
        parts = list(map(self.packed, items.values()))
        if isinstance(tree, Complex):
            return f"{self.name_for(_complex)}{tuple_of(parts)}"
        if isinstance(tree, tuple):
            return ("" if type(tree) is tuple else self.name_for(type(tree))) + tuple_of(parts)
        if type(tree) is list:
            return f"[{', '.join(parts)}]"
        raise UnsupportedError(
            f"@njit code cannot take a {type(tree).__name__} as a result",
            "Return numbers and arrays, or tuples or named tuples of them.",
        )

    def root(self, root: Output | Parameter) -> str:
        if isinstance(root, Output):
            return self.packed(root)
        if (k := root.position) in self.originals:
            return self.originals[k]
        return self.captured(self.frozen.general)[k - len(self.originals)][1]

    def viewed(self, template: Template, roots: list[str]) -> str:
        helpers = {name: self.name_for(each) for name, each in HELPERS.items()}
        text = template.text.format(*roots, **helpers)
        # Nothing would keep a global alive for a view of it, and a write to a copy would be lost.
        is_owned = all(isinstance(x, Output) or x.position in self.passed for x in template.roots)
        return text if is_owned else f"{helpers['read_only']}({text}.copy())"

    def complex_view(self, tree: Complex) -> str | None:
        """None unless its parts are like views of the parts of complex arguments."""
        outputs, roots = self.frozen.program.function.outputs, []
        if not (is_array(tree.real, outputs) and is_array(tree.imag, outputs)):
            return None
        real, imag = Template(tree.real, outputs), Template(tree.imag, outputs)
        if real.form != imag.form or all(isinstance(each, Output) for each in real.roots):
            return None
        for x, y in zip(real.roots, imag.roots, strict=True):
            parts, whole = (self.root(x), self.root(y)), self.root(x).removesuffix(".real")
            if isinstance(x, Output) and isinstance(y, Output):
                whole = self.name_for(_complex) + tuple_of(parts)
            elif parts != (f"{whole}.real", f"{whole}.imag"):
                return None
            roots.append(whole)
        return self.viewed(real, roots)


def _converted(source: str, kind: Any, spec: Spec) -> str:
    rank, dtype = len(spec.type.sizes), spec.type.dtype
    if getattr(kind, "ndim", 0) != rank:
        raise TypeError(f"an array of {rank} dimensions is needed, not {kind}")
    scalar = f"np.{dtype.type.__name__}" if dtype.kind != "b" else "np.bool_"
    if not rank:
        return f"{scalar}({source}{'[()]' * isinstance(kind, types.Array)})"
    source = source if as_dtype(kind.dtype) == dtype else f"{source}.astype({scalar})"
    return source if kind.layout == "C" else f"np.ascontiguousarray({source})"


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
    """Its value is a tuple: the residuals, and the shapes of the results."""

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
    call, backward = _Call(frozen), frozen.program.backward
    assert backward is not None
    like = frozen.cotangent()
    call.unpack(like, "cotangent", kind)
    for spec in specs_in(like):
        if spec.type.sizes:
            same = f"{call.names[spec.source]}.shape == kept[1][{spec.source}]"
            call.require(same, "the cotangent does not have the shape of the result")
    count = len(backward.function.parameters) - len(call.names)
    call.run([*(f"kept[0][{k}]" for k in range(count)), *call.names.values()], which=1)
    call.lines.append(f"return {call.packed(backward.result)}")
    return numba.njit(call.function("pull_back", ["kept", "cotangent"]))
