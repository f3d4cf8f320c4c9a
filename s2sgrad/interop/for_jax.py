"""Operations as one JAX primitive. Each rule binds another operation, so every order exists."""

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
from s2sgrad.interop.operations import Calls, Operation, Positions

Kinds = tuple[Any, ...]  # A `ShapedArray` for each output.

# If it is `stamped`, its last operand is the stamp that the operation expects. That is a value and
# no parameter, since under `jit` each run has its own.
_apply = Primitive("s2sgrad")
_apply.multiple_results = True
_stamp = Primitive("s2sgrad_stamp")
_STAMP = jax.core.ShapedArray((), np.uint32)


def wrapped(function: Function) -> Callable[..., Any]:
    return Calls(function, _is_array).as_function(_call)


def _is_array(thing: Any) -> bool:
    return isinstance(thing, jax.Array)


def _call(calls: Calls, /, *args: Any, **kwargs: Any) -> Any:
    prepared = calls.prepare(args, kwargs, functools.partial(_example, calls.function))
    prepared.operation.refuse_if_stateful("JAX")
    if prepared.program.never_returns:
        # `jit` would drop a call that has no results, and its error with it.
        prepared.operation(prepared.examples)
    pairs = zip(prepared.arrays, prepared.examples, strict=True)
    traced = [example for array, example in pairs if isinstance(array, jax.core.Tracer)]
    if (shapes := prepared.shapes(traced)) is None:
        raise UnsupportedError(
            f"the shape of a result of {calls.function.__name__} depends on values, "
            "and JAX needs it beforehand",
            "Return arrays of a fixed size, and pass a size as a static argument.",
        )
    dtypes = (jax.dtypes.canonicalize_dtype(each.dtype) for each in prepared.outputs)
    kinds = tuple(map(jax.core.ShapedArray, shapes, dtypes))
    operation = prepared.operation.with_own_arrays() if traced else prepared.operation
    return prepared.rebuilt(_bind(operation, prepared.arrays, kinds))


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
    kinds: Kinds,
    stamp: Sequence[Any] = (),
    tangents_of: tuple[Operation, Positions] | None = None,
) -> Any:
    parameters = {"operation": operation, "kinds": kinds, "tangents_of": tangents_of}
    return _apply.bind(*arrays, *stamp, stamped=bool(stamp), **parameters)


def _apart(operands: Sequence[Any], stamped: bool) -> tuple[list[Any], list[Any]]:
    """The arrays, and the stamp if there is one."""
    count = len(operands) - stamped
    return list(operands[:count]), list(operands[count:])


def _run(operation: Operation, stamped: bool, operands: Sequence[Any]) -> Any:
    arrays, stamp = _apart(operands, stamped)
    return (operation.expecting(*stamp) if stamped else operation)(arrays)


def _on_the_host(operation: Operation, kinds: Kinds, stamped: bool, *arrays: Any) -> list[Any]:
    outputs = _run(operation, stamped, list(map(np.asarray, arrays)))
    return [np.asarray(each, kind.dtype) for each, kind in zip(outputs, kinds, strict=True)]


@_apply.def_impl
def _eagerly(*arrays: Any, operation: Operation, kinds: Kinds, stamped: bool, **_: Any) -> Any:
    is_on_a_gpu = any(map(is_on_device, _apart(arrays, stamped)[0]))
    if not (is_on_a_gpu and _runs_on_gpus(operation.function)):
        return list(map(jax.numpy.asarray, _on_the_host(operation, kinds, stamped, *arrays)))
    outputs = _run(operation, stamped, [x if is_on_device(x) else np.asarray(x) for x in arrays])
    return [jax.numpy.asarray(each, kind.dtype) for each, kind in zip(outputs, kinds, strict=True)]


def _called_back(*arrays: Any, operation: Operation, kinds: Kinds, stamped: bool, **_: Any) -> Any:
    shapes = [jax.ShapeDtypeStruct(each.shape, each.dtype) for each in kinds]
    callback = functools.partial(_on_the_host, operation, kinds, stamped)
    return jax.pure_callback(callback, shapes, *arrays)


def _stamp_called_back(*, operation: Operation) -> Any:
    shape = jax.ShapeDtypeStruct(_STAMP.shape, _STAMP.dtype)
    return jax.pure_callback(lambda: np.uint32(operation.stamp()), shape)


def _in_its_buffers(
    operation: Operation, stamped: bool, context: Any, targets: Any, *arrays: Any
) -> None:
    """On XLA's own stream and memory."""
    gpu = real_device()
    given, targets = ([gpu.cupy.asarray(x) for x in each] for each in (arrays, targets))
    with gpu.selected([*given, *targets][0].device.id), gpu.on_stream(context.stream):
        for target, output in zip(targets, _run(operation, stamped, given), strict=True):
            gpu.copy(target, gpu.cupy.asarray(output))
        # The memory of the outputs goes back to CuPy.
        gpu.wait()


def _called_on_a_gpu(
    *arrays: Any, operation: Operation, kinds: Kinds, stamped: bool, **_: Any
) -> Any:
    if not _runs_on_gpus(operation.function):
        return _called_back(*arrays, operation=operation, kinds=kinds, stamped=stamped)
    callback = functools.partial(_in_its_buffers, operation, stamped)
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
    results = kinds
    if active:
        given = [*arrays, *(tangents[k] for k in active)]
        taken = stamp or [_stamp.bind(operation=operation)]
        results = _bind(operation.pushed(active), given, kinds, taken, (operation, active))
    return _bind(operation, arrays, kinds, stamp, **rest), [
        each if active and _is_float(kind) else ad.Zero(kind.to_tangent_aval())
        for each, kind in zip(results, kinds, strict=True)
    ]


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
    return [None] * len(arrays) + wanted + [None] * stamped


def _batch(
    operands: Any, axes: Any, *, operation: Operation, kinds: Kinds, stamped: bool, **_: Any
) -> Any:
    size = next(x.shape[axis] for x, axis in zip(operands, axes, strict=True) if axis is not None)
    (arrays, stamp), axes = _apart(operands, stamped), _apart(axes, stamped)[0]
    # A pullback that comes out of `vmap` has its one stamp once for each example.
    stamp = [each.ravel()[0] if each.size else np.uint32(operation.stamp()) for each in stamp]
    if all(axis is None for axis in axes):
        return _bind(operation, arrays, kinds, stamp), [None] * len(kinds)
    kinds = tuple(jax.core.ShapedArray((size, *each.shape), each.dtype) for each in kinds)
    return _bind(operation.batched(axes), arrays, kinds, stamp), [0] * len(kinds)


_stamp.def_impl(lambda *, operation: jax.numpy.asarray(np.uint32(operation.stamp())))
_stamp.def_abstract_eval(lambda **_: _STAMP)
mlir.register_lowering(_stamp, mlir.lower_fun(_stamp_called_back, multiple_results=False))
_apply.def_abstract_eval(lambda *_, kinds, **__: kinds)
mlir.register_lowering(_apply, mlir.lower_fun(_called_back, multiple_results=True))
mlir.register_lowering(_apply, mlir.lower_fun(_called_on_a_gpu, multiple_results=True), "cuda")
ad.primitive_jvps[_apply] = _jvp
ad.primitive_transposes[_apply] = _transpose
batching.primitive_batchers[_apply] = _batch
