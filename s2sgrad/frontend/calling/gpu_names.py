"""Maps the functions and objects of CuPy and of Numba's CUDA API to supported counterparts.

Each is looked up by identity among the public names of the modules that the user has imported. The
name then leads to the library's own version, or for CuPy to NumPy's or SciPy's of the same name.
Nothing else of theirs is ever called: it would need a GPU, and would be given copies on the host.
"""

import functools
import sys
from collections.abc import Iterator
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple, NoReturn

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.packages import NUMBA_CUDA, is_cupys, is_numba_cudas, is_numba_type
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.values.symbolic import Partial, Returned
from s2sgrad.library import registry
from s2sgrad.library.cuda import host
from s2sgrad.signature.placeholders import Foreign, Symbolic

_HOST_PACKAGES = {"cupy": "numpy", "cupyx.scipy": "scipy"}
# The first row with a word that is in the name says why it is refused, and what to write.
_REASONS = {
    ("rand", "xoroshiro"): (
        "its stream of numbers is not NumPy's",
        "Draw outside the function and pass the array in, or use np.random.",
    ),
    ("shared", "sync", "cg.", "lane", "activemask", "threadfence"): (
        "the threads of a kernel have to be independent of one another",
        "Read the global arrays directly, sum with cuda.atomic.add, and split the kernel into two "
        "launches at each barrier.",
    ),
    ("atomic",): (
        "of the atomic operations, only add, sub, max and min are",
        "Use one of those, or have each thread write an element of its own.",
    ),
    ("Kernel", "RawModule"): (
        "its CUDA C cannot be differentiated",
        "Write it with array operations or as a @cuda.jit kernel.",
    ),
    ("LaunchConfiguration", "ArgMarshaller", "ForAll"): (
        "the kernel was configured outside the function",
        "Write kernel[blocks, threads](...) inside it.",
    ),
    ("libdevice",): ("it has no derivative", "Use the function of `math`."),
    ("",): (
        "it has no counterpart in NumPy, SciPy or the supported part of CUDA",
        "Use it outside the function, or write it with supported functions.",
    ),
}


class Refused(Symbolic):
    """A part of CuPy or Numba's CUDA API with no counterpart. It is refused only if it is used."""

    def __init__(self, name: str) -> None:
        self.description = name

    def __call__(self) -> NoReturn:
        name = self.description
        reason, remedy = next(x for words, x in _REASONS.items() if any(w in name for w in words))
        raise UnsupportedError(f"{name} is not supported: {reason}", remedy)

    __bool__ = __call__


class Namesake(NamedTuple):
    """A CuPy function and NumPy's of the same name, whose parameters and defaults may differ."""

    original: Any
    counterpart: Any


def is_kernel(obj: Any) -> bool:
    """Whether the user made it with `@cuda.jit`. Any such function can be launched."""
    is_dispatcher = is_numba_cudas(type(obj)) and hasattr(obj, "py_func")
    return is_dispatcher and not is_numba_cudas(obj.py_func)


def is_gpu_class(kind: type) -> bool:
    return any(is_cupys(base) or is_numba_cudas(base) for base in kind.__mro__)


def _is_gpu_code(obj: Any) -> bool:
    """Whether it is a function, a class, a method or an instance of those packages."""
    is_theirs = is_cupys(obj) or is_numba_cudas(obj) or is_gpu_class(type(_owner(obj)))
    return is_theirs and not (is_numba_type(obj) or is_kernel(obj))


def _owner(obj: Any) -> Any:
    """The object of a bound method. Anything else itself."""
    owner = getattr(obj, "__self__", None) if callable(obj) else None
    return obj if owner is None or isinstance(owner, ModuleType) else owner


def stand_in(cx: Context, obj: Any) -> Any:
    """Returns the counterpart of a captured value. A namesake is left for `callee` to resolve."""
    found = _translated(cx, obj)
    return obj if isinstance(found, Namesake) else found


def callee(cx: Context, function: Any) -> Any:
    """Returns the counterpart of a function that is about to be called, or refuses it."""
    is_known = isinstance(function, Foreign) and not isinstance(function, Returned)
    if is_known and _is_gpu_code(real := function.fetch(cx.settings.call)):
        cx.captures.guards[function] = function.fetch, real
        function = real
    function = _translated(cx, function)
    return function() if isinstance(function, Refused) else function


def _translated(cx: Context, obj: Any) -> Any:
    if isinstance(obj, Symbolic) or not _is_gpu_code(obj):
        return obj
    own_name, owner = getattr(obj, "__name__", ""), _owner(obj)
    if own_name == "is_available":
        return obj
    if own_name in ("synchronize", "deviceSynchronize"):
        return host.synchronize
    cx.gpu.uses_cupy |= is_cupys(obj) or is_cupys(type(owner))
    if type(owner).__name__ == "ufunc" and owner is not obj:
        return getattr(_translated(cx, owner), own_name, None) or Refused(owner.name)
    if type(obj).__name__ == "Fusion":
        return obj.func
    names = sorted(_public_names(obj), key=len)
    for name in names:
        if name == "cupy.get_array_module":
            return Partial(host.get_array_module, sys.modules["cupy"])
        if name in registry.CUDA:
            return registry.CUDA[name]
        if (found := _on_the_host(name)) is not None:
            return Namesake(obj, found) if hasattr(obj, "__code__") else found
    named = owner if hasattr(owner, "__qualname__") else type(owner)
    title = names[0] if names else f"{named.__module__}.{named.__qualname__}"
    return Refused(title) if callable(obj) else obj


def member(obj: Any, name: str) -> Any:
    """Resolves `obj.name` by its path, where the attribute has no value yet. Else returns None."""
    if isinstance(obj, Refused):
        path = f"{obj.description}.{name}"
    elif _is_cuda_module(obj) and getattr(obj, name, None) is None:
        # Numba's simulator supplies most names only while a kernel runs.
        path = f"cuda.{name}"
    else:
        return None
    return registry.CUDA.get(path, Refused(path))


def _is_cuda_module(obj: Any) -> bool:
    return isinstance(obj, ModuleType) and obj.__name__ in NUMBA_CUDA


def _public_names(obj: Any) -> Iterator[str]:
    """Yields the dotted names of `obj`. Numba's begin with `cuda.`, whichever package has them."""
    for title, module in list(sys.modules.items()):
        if title in NUMBA_CUDA:
            spaces = ("atomic", "const", "local", "shared")
            owners = {"cuda": module} | {f"cuda.{x}": getattr(module, x, None) for x in spaces}
        elif title.partition(".")[0] in ("cupy", "cupyx") and "._" not in title:
            owners = {title: module}
        else:
            continue
        for path, owner in owners.items():
            members = getattr(owner, "__dict__", {}).items()
            yield from (f"{path}.{k}" for k, each in members if each is obj and k[0] != "_")


@functools.cache
def _on_the_host(name: str) -> Any:
    """Returns NumPy's or SciPy's counterpart of a dotted name in CuPy, or None."""
    for theirs, ours in _HOST_PACKAGES.items():
        if name.startswith(f"{theirs}.") and ".rand" not in name:
            module, _, last = (ours + name.removeprefix(theirs)).rpartition(".")
            try:
                found = getattr(import_module(module), last, None)
            except ImportError:
                return None
            registry.load()
            return found
    return None
