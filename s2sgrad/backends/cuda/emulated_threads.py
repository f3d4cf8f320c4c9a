"""Runs a kernel's own Python, one thread after another, in a shuffled order.

A function with barriers ends its kernel, so its calls wait until the whole block has made them.
It then runs as one generator for each thread, and they take turns from barrier to barrier.
"""

import ast
import functools
import inspect
import math
import random
import textwrap
from collections import defaultdict
from collections.abc import Callable
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np
from scipy import special

from s2sgrad.backends.cuda.emulated_memory import AccessLog, EmulationError, Pointer
from s2sgrad.backends.cuda_support.language import DeviceFunction, Kernel

_lane, _lanes, _block, _blocks = (SimpleNamespace(x=0) for _ in range(4))
# By lane: the calls of functions with barriers.
_waiting: dict[int, list[Any]] = defaultdict(list)


def run_grid(kernel: Kernel, blocks: int, size: int, arguments: list[Any]) -> None:
    if "emulator" not in kernel.loaded:
        kernel.loaded["emulator"] = _as_python(kernel)
    function, log = kernel.loaded["emulator"], AccessLog()
    names, is_alone = kernel.function.__code__.co_varnames, blocks * size == 1
    given = [
        Pointer(name, x, None if is_alone or name == "status" else log) if np.ndim(x) else x
        for name, x in zip(names, arguments, strict=False)
    ]
    _blocks.x, _lanes.x, order = blocks, size, random.Random(blocks * size)
    for _block.x in order.sample(range(blocks), blocks):
        _waiting.clear()
        for _lane.x in order.sample(range(size), size):
            log.thread = _block.x * size + _lane.x
            function(*given)
        if not given[0][0]:
            _pass_barriers(log)


def _pass_barriers(log: AccessLog) -> None:
    lanes = list(_waiting)
    if lanes and len(lanes) < _lanes.x:
        raise EmulationError("only some threads of a block reach a barrier")
    for calls in zip(*_waiting.values(), strict=True):
        local, (*_, shared) = AccessLog(), calls[0][1]
        memory = Pointer("shared", shared, local)
        turns = [function(*arguments[:-1], memory) for function, arguments in calls]
        is_running = True
        while is_running:
            local.entries.clear()
            arrived = set()
            for _lane.x, turn in zip(lanes, turns, strict=True):
                log.thread = local.thread = _block.x * _lanes.x + _lane.x
                arrived.add(next(turn, "the end"))
            if len(arrived) > 1:
                raise EmulationError("the threads of a block wait at different barriers")
            is_running = arrived != {"the end"}


def _as_python(function: DeviceFunction) -> Callable[..., Any]:
    bound = function.bound(_MEANINGS.__getitem__, _shared_as_python)
    if "syncthreads" in bound.__code__.co_names:
        stepper = _with_yields(function.function, bound.__globals__)
        return lambda *arguments: _waiting[_lane.x].append((stepper, arguments))
    constants = tuple(map(_typed, bound.__code__.co_consts))
    namespace = {name: _typed(each) for name, each in bound.__globals__.items()}
    return FunctionType(bound.__code__.replace(co_consts=constants), namespace)


_shared_as_python = functools.cache(_as_python)


def _typed(constant: Any) -> Any:
    """In a kernel a bare float is a float64, which widens a float32 and never raises."""
    if type(constant) is tuple:
        return tuple(map(_typed, constant))
    return np.float64(constant) if type(constant) is float else constant


def _with_yields(function: Any, namespace: dict[str, Any]) -> Any:
    class Barriers(ast.NodeTransformer):
        def visit_Call(self, node: ast.Call) -> Any:
            is_barrier = ast.unparse(node) == "cuda.syncthreads()"
            return ast.Yield(ast.Constant(node.lineno)) if is_barrier else node

    tree: Any = Barriers().visit(ast.parse(textwrap.dedent(inspect.getsource(function))))
    tree.body[0].decorator_list = []
    namespace = namespace | {"Any": Any}
    exec(compile(ast.fix_missing_locations(tree), "<barriers>", "exec"), namespace)
    return namespace[function.__name__]


def _integer_cast(bits: int, is_signed: bool) -> Callable[[Any], int]:
    lowest = -(2 ** (bits - 1)) * is_signed

    def cast(x: Any) -> int:
        whole = int(x) if type(x) is int or math.isfinite(x) else lowest
        return int((whole - lowest) % 2**bits + lowest)

    return cast


def _compare_and_swap(memory: Pointer, position: int, old: int, new: int) -> Any:
    found = memory[position]
    memory[position] = new if found == old else found
    return found


class Libdevice:
    """CUDA's math library. A name that ends in f is for float32, and any other for float64."""

    _ALIASES = (
        {f"a{name}": f"arc{name}" for name in ("cos", "cosh", "sin", "sinh", "tan", "tanh", "tan2")}
        | {"pow": "float_power", "lgamma": "gammaln", "tgamma": "gamma"}
        | {"normcdf": "ndtr", "normcdfinv": "ndtri"}
    )

    def __getattr__(self, name: str) -> Callable[..., Any]:
        is_single = name.endswith("f") and name not in ("erf", "normcdf")
        kind, plain = (np.float32, name[:-1]) if is_single else (np.float64, name)
        plain = self._ALIASES.get(plain, plain)
        is_elementary = isinstance(getattr(np, plain, None), np.ufunc)
        function = getattr(np if is_elementary else special, plain)

        def call(*arguments: Any) -> Any:
            if any(type(each) is not kind for each in arguments):
                raise EmulationError(f"libdevice.{name} is given {arguments!r}")
            return kind(function(*arguments))

        setattr(self, name, call)
        return call

    def dadd_rn(self, x: np.float64, y: np.float64) -> Any:
        return self.add(x, y)

    def fadd_rn(self, x: np.float32, y: np.float32) -> Any:
        return self.addf(x, y)

    def mul64hi(self, x: int, y: int) -> int:
        return x * y >> 64

    def double_as_longlong(self, x: np.float64) -> int:
        return int(x.view(np.int64))

    def float_as_int(self, x: np.float32) -> int:
        return int(x.view(np.int32))


_MEANINGS: dict[str, Any] = {
    **{f"{u}int{n}": _integer_cast(n, not u) for u in ("", "u") for n in (8, 16, 32, 64)},
    "float32": np.float32,
    "float64": np.float64,
    "libdevice": Libdevice(),
    "cuda": SimpleNamespace(
        threadIdx=_lane,
        blockDim=_lanes,
        blockIdx=_block,
        gridDim=_blocks,
        carray=lambda memory, shape: memory,
        atomic=SimpleNamespace(add=Pointer.add, cas=_compare_and_swap),
        shared=SimpleNamespace(array=lambda size, cast: np.empty(size, type(cast(0)))),
    ),
}
