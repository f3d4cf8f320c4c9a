"""Runs a kernel's own Python, one thread after another, in a shuffled order.

A kernel whose threads work together is rewritten as a generator, which yields each barrier,
shuffle or vote. `blocks.run_block` then lets the threads of a block take turns.
"""

import ast
import functools
import inspect
import math
import random
import textwrap
from collections import Counter
from collections.abc import Callable
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np
from scipy import special

from s2sgrad.backends.cuda.emulator.blocks import COLLECTIVES, run_block
from s2sgrad.backends.cuda.emulator.memory import AccessLog, EmulationError, Pointer
from s2sgrad.backends.support.cuda.language import DeviceFunction, Kernel

_thread, _threads, _block, _blocks = (SimpleNamespace(x=0) for _ in range(4))
_shared: dict[Any, Pointer] = {}  # The current block's, by type.
_atomics: Counter[int] = Counter()  # The current grid's, by address.
# The accesses within a block since its last barrier, and those among blocks.
_in_block, _in_grid = AccessLog(), AccessLog()


def run_grid(kernel: Kernel, blocks: int, size: int, arguments: list[Any]) -> Counter[int]:
    """Gives the number of atomic additions to each address."""
    if "emulator" not in kernel.loaded:
        kernel.loaded["emulator"] = _as_python(kernel)
    function, names = kernel.loaded["emulator"], kernel.function.__code__.co_varnames
    has_turns = inspect.isgeneratorfunction(function)
    logs = [_in_grid, _in_block] if has_turns else [_in_grid]
    # Any thread may write the first argument, the status.
    given = [
        Pointer(name, x, logs if k and blocks * size > 1 else []) if np.ndim(x) else x
        for k, (name, x) in enumerate(zip(names, arguments, strict=False))
    ]

    def enter(index: int) -> None:
        _thread.x = _in_block.owner = index

    _blocks.x, _threads.x, order = blocks, size, random.Random(blocks * size)
    _in_grid.entries.clear()
    _atomics.clear()
    for _block.x in order.sample(range(blocks), blocks):
        indices = order.sample(range(size), size)
        if has_turns:
            _in_grid.owner = _block.x
            _shared.clear()
            _in_block.entries.clear()
            threads = {index: function(*given) for index in indices}
            run_block(threads, enter, _in_block.entries.clear, lambda: bool(given[0][0]))
            continue
        for _thread.x in indices:
            _in_grid.owner = _block.x * size + _thread.x
            function(*given)
    return _atomics.copy()


def _as_python(function: DeviceFunction) -> Callable[..., Any]:
    bound = function.bound(_MEANINGS.__getitem__, _shared_as_python)
    code, namespace = bound.__code__, {name: _typed(x) for name, x in bound.__globals__.items()}
    waiting = {name for name, each in namespace.items() if inspect.isgeneratorfunction(each)}
    if waiting or ("cuda" in namespace and not COLLECTIVES.isdisjoint(code.co_names)):
        code = _with_yields(function.function, waiting)
    return FunctionType(code.replace(co_consts=tuple(map(_typed, code.co_consts))), namespace)


_shared_as_python = functools.cache(_as_python)


def _typed(constant: Any) -> Any:
    """In a kernel a bare float is a float64, which widens a float32 and never raises."""
    if type(constant) is tuple:
        return tuple(map(_typed, constant))
    return np.float64(constant) if type(constant) is float else constant


def _with_yields(function: Any, waiting: set[str]) -> Any:
    """The function's code as a generator. `waiting` names its callees that are generators."""

    class Turns(ast.NodeTransformer):
        def visit_Call(self, node: ast.Call) -> Any:
            self.generic_visit(node)
            module, _, name = ast.unparse(node.func).rpartition(".")
            if module == "cuda" and name in COLLECTIVES:
                site = ast.Constant(f"{function.__name__}:{node.lineno}")
                return ast.Yield(ast.Tuple([ast.Constant(name), site, *node.args], ast.Load()))
            return ast.YieldFrom(node) if name in waiting and not module else node

    tree: Any = Turns().visit(ast.parse(textwrap.dedent(inspect.getsource(function))))
    tree.body[0].decorator_list = []
    namespace: dict[str, Any] = {"Any": Any}
    exec(compile(ast.fix_missing_locations(tree), "<turns>", "exec"), namespace)
    return namespace[tree.body[0].name].__code__


def _shared_array(size: int, cast: Any) -> Pointer:
    if cast not in _shared:
        _shared[cast] = Pointer("shared", np.empty(size, type(cast(0))), [_in_block])
    return _shared[cast]


def _add_atomically(memory: Pointer, position: int, term: Any) -> None:
    memory.add(position, term)
    _atomics[memory.address(position)] += 1


def _integer_cast(bits: int, is_signed: bool) -> Callable[[Any], int]:
    lowest = -(2 ** (bits - 1)) if is_signed else 0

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
    "carray": lambda memory, shape: memory,
    "cuda": SimpleNamespace(
        threadIdx=_thread,
        blockDim=_threads,
        blockIdx=_block,
        gridDim=_blocks,
        atomic=SimpleNamespace(add=_add_atomically, cas=_compare_and_swap),
        shared=SimpleNamespace(array=_shared_array),
    ),
}
