"""Makes an `Operation` a JAX primitive. Each rule binds another, so every order exists."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import Any

import jax
import numpy as np
from jax.experimental.buffer_callback import buffer_callback
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from s2sgrad.api.function import Function
from s2sgrad.backends.cuda.gpu import real_device
from s2sgrad.core.device_arrays import dtype_of, is_on_device
from s2sgrad.core.errors import UnsupportedError
from s2sgrad.interop.operations import Calls, Operation, Positions, Prepared
from s2sgrad.interop.traits import Traits

Kinds = tuple[Any, ...]  # A `ShapedArray` for each output.

# If it is `stamped`, its last operand is the stamp that the operation expects. That is a value and
# no parameter, since under `jit` each run has its own.
_apply = Primitive("s2sgrad")
_apply.multiple_results = True
_stamp = Primitive("s2sgrad_stamp")
_STAMP = jax.core.ShapedArray((), np.uint32)


def wrapped(function: Function) -> Callable[..., Any]:
    return Calls(function, _is_array).as_function(_call)


def _is_array(obj: Any) -> bool:
    return isinstance(obj, jax.Array)


def _call(calls: Calls, /, *args: Any, **kwargs: Any) -> Any:
    prepare = functools.partial(
        calls.prepare, args, kwargs, functools.partial(_example, calls.function)
    )
    prepared = prepare()
    prepared.operation.traits.refuse_if_stateful("JAX")
    if prepared.operation.traits.learns:
        return _call_that_learns(calls, prepared, prepare)
    if prepared.program.never_returns:
        # `jit` would drop a call that has no results, and its error with it.
        prepared.operation(prepared.examples)
    if (kinds := _kinds(prepared)) is None:
        raise UnsupportedError(
            f"the shape of a result of {calls.function.__name__} depends on values, "
            "and JAX needs it beforehand",
            "Return arrays of a fixed size, and pass a size as a static argument.",
        )
    return prepared.rebuilt(_bind(_lasting(prepared), prepared.arrays, kinds))


def _call_that_learns(calls: Calls, prepared: Prepared, prepare: Callable[..., Prepared]) -> Any:
    """Calls code with untranslated functions. A traced call promises its types, checked later."""
    traits, count = prepared.operation.traits, len(prepared.program.captures.inputs)
    key = prepared.operation.function, *map(np.shape, prepared.values[: -count or None])
    if not isinstance(jax.lax.neg(1), jax.core.Tracer):
        outputs = _bind(_lasting(prepared), prepared.arrays, None)
        calls.seen[key] = traits.result, _kinds_of(outputs[:-1])
        return prepared.rebuilt(outputs)
    kinds = _kinds(prepared)
    if kinds is None and key in calls.seen:
        traits.result, kinds = calls.seen[key]
    if kinds is None:
        # An error here may be the guess's.
        with contextlib.suppress(Exception):
            kinds = _kinds(prepared := prepare(guesses=True))
    if kinds is None:
        raise _unforeseen(traits)
    traits = prepared.operation.traits
    traits.promised = traits.layout()
    return prepared.rebuilt(_bind(_lasting(prepared), prepared.arrays, (*kinds, _STAMP)))


def _unforeseen(traits: Traits) -> UnsupportedError:
    return UnsupportedError(
        "the types of results depend on a call that Python makes, and JAX needs them beforehand",
        "Call what to_jax gave once first, outside jit, on arrays of these shapes.",
        traits.location,
    )


def _traced(prepared: Prepared) -> list[Any]:
    pairs = zip(prepared.arrays, prepared.examples, strict=True)
    return [example for array, example in pairs if isinstance(array, jax.core.Tracer)]


def _lasting(prepared: Prepared) -> Operation:
    return prepared.operation.with_own_arrays() if _traced(prepared) else prepared.operation


def _kinds(prepared: Prepared) -> Kinds | None:
    if prepared.program.never_returns or (shapes := prepared.shapes(_traced(prepared))) is None:
        return None
    dtypes = (jax.dtypes.canonicalize_dtype(each.dtype) for each in prepared.outputs)
    return tuple(map(jax.core.ShapedArray, shapes, dtypes))


def _kinds_of(arrays: Sequence[Any]) -> Kinds:
    canonical = jax.dtypes.canonicalize_dtype
    return tuple(jax.core.ShapedArray(x.shape, canonical(x.dtype)) for x in arrays)


def _runs_on_gpus(function: Function) -> bool:
    """Whether arrays that JAX has on a GPU stay there. Without CuPy, they go to the host."""
    options = function._options
    if options.resolved_target(is_on_device=True) != "cuda":
        return False
    return options.resolved_target(is_on_device=False) == "cuda" or bool(find_spec("cupy"))


def _example(function: Function, array: Any) -> Any:
    dtype = dtype_of(array)
    if not isinstance(array, jax.core.Tracer):
        stays = array.ndim and is_on_device(array) and _runs_on_gpus(function)
        return array if stays else np.asarray(array)
    return np.broadcast_to(np.ones((), dtype), array.shape)


def _bind(
    operation: Operation,
    arrays: Sequence[Any],
    kinds: Kinds | None,
    stamp: Sequence[Any] = (),
    tangents_of: tuple[Operation, Positions] | None = None,
) -> Any:
    parameters = {"operation": operation, "kinds": kinds, "tangents_of": tangents_of}
    return _apply.bind(*arrays, *stamp, stamped=bool(stamp), **parameters)


def _apart(operands: Sequence[Any], stamped: bool) -> tuple[list[Any], list[Any]]:
    """Splits operands into the arrays and a list that holds the stamp, if there is one."""
    count = len(operands) - 1 if stamped else len(operands)
    return list(operands[:count]), list(operands[count:])


def _gives_stamp(operation: Operation, stamped: bool) -> bool:
    """Whether a run returns its stamp last, which then covers what unknown functions gave."""
    return operation.traits.learns and not stamped


def _run(operation: Operation, kinds: Kinds | None, stamped: bool, operands: Sequence[Any]) -> Any:
    (arrays, stamp), traits = _apart(operands, stamped), operation.traits
    outputs = (operation.expecting(*stamp) if stamped else operation)(arrays)
    if _gives_stamp(operation, stamped):
        traits.refuse_if_stateful("JAX")
        outputs = *outputs, np.uint32(traits.stamp())
        if kinds is not None and (kinds, traits.promised) != (_kinds_of(outputs), traits.layout()):
            raise _unforeseen(traits)
    return outputs


def _converted(convert: Callable[..., Any], outputs: Any, kinds: Kinds | None) -> list[Any]:
    pairs = zip(outputs, kinds or _kinds_of(outputs), strict=True)
    return [convert(each, kind.dtype) for each, kind in pairs]


def _on_the_host(operation: Operation, kinds: Kinds, stamped: bool, *arrays: Any) -> list[Any]:
    outputs = _run(operation, kinds, stamped, list(map(np.asarray, arrays)))
    return _converted(np.asarray, outputs, kinds)


@_apply.def_impl
def _eagerly(*arrays: Any, operation: Operation, kinds: Kinds, stamped: bool, **_: Any) -> Any:
    is_on_a_gpu = any(map(is_on_device, _apart(arrays, stamped)[0]))
    if not (is_on_a_gpu and _runs_on_gpus(operation.function)):
        return list(map(jax.numpy.asarray, _on_the_host(operation, kinds, stamped, *arrays)))
    given = [x if is_on_device(x) else np.asarray(x) for x in arrays]
    return _converted(jax.numpy.asarray, _run(operation, kinds, stamped, given), kinds)


def _called_back(*arrays: Any, operation: Operation, kinds: Kinds, stamped: bool, **_: Any) -> Any:
    shapes = [jax.ShapeDtypeStruct(each.shape, each.dtype) for each in kinds]
    callback = functools.partial(_on_the_host, operation, kinds, stamped)
    return jax.pure_callback(callback, shapes, *arrays)


def _stamp_called_back(*, operation: Operation) -> Any:
    shape = jax.ShapeDtypeStruct(_STAMP.shape, _STAMP.dtype)
    return jax.pure_callback(lambda: np.uint32(operation.traits.stamp()), shape)


def _in_its_buffers(
    operation: Operation, kinds: Kinds, stamped: bool, context: Any, targets: Any, *arrays: Any
) -> None:
    """Runs the operation on XLA's own stream, and writes the results into XLA's buffers."""
    gpu = real_device()
    given, targets = ([gpu.cupy.asarray(x) for x in each] for each in (arrays, targets))
    with gpu.selected([*given, *targets][0].device.id), gpu.on_stream(context.stream):
        for target, output in zip(targets, _run(operation, kinds, stamped, given), strict=True):
            gpu.copy(target, gpu.cupy.asarray(output))
        # The memory of the outputs goes back to CuPy.
        gpu.wait()


def _called_on_a_gpu(
    *arrays: Any, operation: Operation, kinds: Kinds, stamped: bool, **_: Any
) -> Any:
    if not _runs_on_gpus(operation.function):
        return _called_back(*arrays, operation=operation, kinds=kinds, stamped=stamped)
    callback = functools.partial(_in_its_buffers, operation, kinds, stamped)
    return buffer_callback(callback, list(kinds))(*arrays)


def _is_float(kind: Any) -> bool:
    return bool(jax.numpy.issubdtype(kind.dtype, np.floating))


def _jvp(
    operands: Any, tangents: Any, *, operation: Operation, kinds: Kinds, stamped: bool, **rest: Any
) -> Any:
    arrays, stamp = _apart(operands, stamped)
    active = tuple(
        k for k, x in enumerate(tangents) if type(x) is not ad.Zero and _is_float(jax.typeof(x))
    )
    outputs = _bind(operation, arrays, kinds, stamp, **rest)
    kinds, gives_stamp = kinds or _kinds_of(outputs), _gives_stamp(operation, stamped)
    results = [ad.Zero(kind.to_tangent_aval()) for kind in kinds]
    if active:
        given, (own, _) = [*arrays, *(tangents[k] for k in active)], _apart(kinds, gives_stamp)
        taken = stamp or [outputs[-1] if gives_stamp else _stamp.bind(operation=operation)]
        pushed = _bind(operation.pushed(active), given, tuple(own), taken, (operation, active))
        for k in (k for k, kind in enumerate(own) if _is_float(kind)):
            results[k] = pushed[k]
    return outputs, results


def _varies_over_a_mesh(array: Any) -> bool:
    kind = jax.typeof(array)
    # Older versions of JAX call it `vma`.
    return bool(kind.manual_axis_type.varying if hasattr(kind, "manual_axis_type") else kind.vma)


def _transpose(
    cotangents: Any, *operands: Any, kinds: Kinds, stamped: bool, tangents_of: Any, **_: Any
) -> Any:
    if tangents_of is None:
        raise TypeError("only a derivative is known to be linear, and can be transposed")
    (operation, active), (given, stamp) = tangents_of, _apart(operands, stamped)
    arrays, tangents = given[: -len(active)], given[-len(active) :]
    if any(map(_varies_over_a_mesh, arrays)):
        raise UnsupportedError(
            "under shard_map with check_vma=True, JAX would not add up this gradient over devices",
            "Pass check_vma=False to shard_map.",
        )
    is_seeded = [
        type(x) is not ad.Zero and _is_float(k) for x, k in zip(cotangents, kinds, strict=True)
    ]
    seeds = [each for each, wanted in zip(cotangents, is_seeded, strict=True) if wanted]
    results = tuple(
        jax.core.ShapedArray(x.shape, x.dtype) for x in map(jax.typeof, (arrays[k] for k in active))
    )
    gradients = _bind(operation.pulled(active, is_seeded), [*arrays, *seeds], results, stamp)
    pairs = zip(gradients, tangents, strict=True)
    wanted = [x if ad.is_undefined_primal(dx) else None for x, dx in pairs]
    return [None] * len(arrays) + wanted + [None] * len(stamp)


def _batch(
    operands: Any, axes: Any, *, operation: Operation, kinds: Kinds | None, stamped: bool, **_: Any
) -> Any:
    size = next(x.shape[axis] for x, axis in zip(operands, axes, strict=True) if axis is not None)
    (arrays, stamp), axes = _apart(operands, stamped), _apart(axes, stamped)[0]
    # A pullback that comes out of `vmap` has its one stamp once for each example.
    stamp = [
        each.ravel()[0] if each.size else np.uint32(operation.traits.stamp()) for each in stamp
    ]
    if all(axis is None for axis in axes):
        return (outputs := _bind(operation, arrays, kinds, stamp)), [None] * len(outputs)
    gives_stamp = _gives_stamp(operation, stamped)
    if kinds is not None:
        own, last = _apart(kinds, gives_stamp)
        kinds = *(jax.core.ShapedArray((size, *each.shape), each.dtype) for each in own), *last
    outputs = _bind(operation.batched(axes), arrays, kinds, stamp)
    results, stamps = _apart(outputs, gives_stamp)
    return outputs, [0] * len(results) + [None] * len(stamps)


@_apply.def_abstract_eval
def _abstractly(*_: Any, operation: Operation, kinds: Kinds | None, **__: Any) -> Kinds:
    if kinds is None:
        raise _unforeseen(operation.traits)
    return kinds


_stamp.def_impl(lambda *, operation: jax.numpy.asarray(np.uint32(operation.traits.stamp())))
_stamp.def_abstract_eval(lambda **_: _STAMP)
mlir.register_lowering(_stamp, mlir.lower_fun(_stamp_called_back, multiple_results=False))
mlir.register_lowering(_apply, mlir.lower_fun(_called_back, multiple_results=True))
mlir.register_lowering(_apply, mlir.lower_fun(_called_on_a_gpu, multiple_results=True), "cuda")
ad.primitive_jvps[_apply] = _jvp
ad.primitive_transposes[_apply] = _transpose
batching.primitive_batchers[_apply] = _batch
