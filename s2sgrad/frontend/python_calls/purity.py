"""Decides which unknown calls are pure. Only those may be hoisted, repeated or memoised."""

import builtins
import dis
import functools
import inspect
import io
import itertools
import json
import os
import re
import tomllib
from collections.abc import Iterable, Iterator, MutableMapping, MutableSequence, MutableSet
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from s2sgrad.core.markers import Wrapper
from s2sgrad.core.packages import is_users, module_of, package_of
from s2sgrad.core.static import is_static
from s2sgrad.core.trees import children, leaves
from s2sgrad.frontend.python_calls.stateful_methods import changes_its_object
from s2sgrad.signature.call import bound_to
from s2sgrad.signature.placeholders import Symbolic

# Modules that compute from values. Their submodules count too.
_COMPUTING = re.compile(
    r"""(numpy|scipy|pandas|s2sgrad|_?(abc|array|ast|base64|binascii|bisect|builtins|calendar|cmath
    |collections|collections_abc|colorsys|copy|dataclasses|datetime|decimal|difflib|enum|fnmatch|fractions|functools
    |graphlib|hashlib|heapq|inspect|itertools|json|keyword|math|numbers|operator|re|reprlib|sre
    |statistics|string|struct|textwrap|types|typing|unicodedata|zlib|zoneinfo))(\.|$)""",
    re.VERBOSE,
)
# The parts of those that use files, draw, or keep a state.
_ACTING_MODULES = re.compile(
    r"(^|\.)_?(io|npyio_impl|npyio|format|random|qmc|sampling|datasets|plotting|config|ode|ivp"
    r"|testing|ctypeslib|f2py|datasource)(\.|$)"
)
_ACTING_NAMES = re.compile(
    r"""(set(?!diff|xor)\w*|__(set|del)\w*|delattr|delitem|add_\w*|read\w*|write\w*|save\w*
    |load(?!s$)\w*|dump|fromfile|tofile|genfromtxt|methodcaller
    |to_(csv|excel|feather|hdf|json|html|latex|markdown|orc|parquet|pickle|sql|stata|xml|clipboard)
    |open|input|print|exec|eval|help|next|__next__|send|close|info|show\w*|plot|hist|now|today
    |utcnow|rvs|random\w*|sample|resample|shuffle|pop\w*|update|append\w*|extend\w*|insert|add
    |remove|discard|clear|rotate|flush|__import__)""",
    re.VERBOSE,
)
_READERS = re.compile(r"load(txt|mat)?|genfromtxt|fromfile|read_(?!sql|clipboard)\w+")
_QUERIES = {"genericpath", "ntpath", "platform", "posixpath"}
_ACTING_PARAMETERS = {"rng", "seed", "random_state", "buf", "file", "fname", "path", "path_or_buf"}
MUTABLE_CONTAINERS = (MutableMapping, MutableSequence, MutableSet)
# Any other method of those is taken to change its container.
_LOOKUPS = re.compile(
    r"""copy|count|decode|elements|fromkeys|get|hex|index|items|keys|most_common|tobytes|tolist|total
    |values|union|intersection|(symmetric_)?difference|is\w+|__(?!i(?!ter|nit))\w+__""",
    re.VERBOSE,
)
_STORES = ("STORE_GLOBAL", "DELETE_GLOBAL", "STORE_ATTR", "DELETE_ATTR", "IMPORT_NAME")
_WRITES = ("STORE_SUBSCR", "STORE_SLICE", "DELETE_SUBSCR")


def is_pure(
    function: Any, arguments: Any, keywords: dict[str, Any], *, private: Iterable[Any] = ()
) -> bool:
    """Whether the call has no side effect, apart from advancing the `private` iterators.

    The arguments are Python's own objects, with a `Symbolic` for each run-time number.
    """
    seen = _Seen((id(each), None) for each in private)
    # Introspection looks at the functions that it is given, and calls none.
    objs = function, *(() if module_of(function) == "inspect" else leaves([arguments, keywords]))
    if keywords.get("inplace") or not all(_is_harmless(each, seen) for each in objs):
        return False
    while members := [each for each in seen.members() if id(each) not in seen]:
        if not all(_is_harmless(each, seen) for each in members):
            return False
    return True


class _Seen(dict[int, Any]):
    """What a call can reach, by id, and the attribute names that the user's code in it reads."""

    def __init__(self, objs: Iterable[tuple[int, Any]]) -> None:
        super().__init__(objs)
        self.names: set[str] = set()

    def members(self) -> Iterator[Any]:
        """The methods and properties that those names could mean."""
        kinds = {x if isinstance(x, type) else type(x) for x in self.values()}
        for kind, name in itertools.product(kinds, self.names):
            member = inspect.getattr_static(kind, name, None)
            member = getattr(member, "fget", None) or getattr(member, "__func__", member)
            is_own = isinstance(member, FunctionType) and is_users(member)
            if not is_own and changes_its_object(kind, name):
                yield setattr  # It stands for any routine with an effect.
            elif is_own or (inspect.isroutine(member) and kind not in (dict, list, set)):
                yield member


def only_asks_the_system(function: Any, arguments: Any, keywords: dict[str, Any]) -> bool:
    """Whether it reads an environment variable, or asks about a path or the machine."""
    known = os.getenv, os.getcwd, os.cpu_count, os.environ.get
    is_query = module_of(function) in _QUERIES or (
        inspect.isroutine(function) and function in known
    )
    private = [os.environ, function] if is_query else [os.environ]
    return is_pure(function, arguments, keywords, private=private)


def only_reads_a_file(function: Any, arguments: Any, keywords: dict[str, Any]) -> bool:
    """Whether it is one of NumPy's, SciPy's or pandas' readers, and is given a file's name."""
    is_reader = package_of(function) in ("numpy", "scipy", "pandas") and _READERS.fullmatch(
        getattr(function, "__name__", "")
    )
    if not (is_reader and arguments and isinstance(arguments[0], str | os.PathLike)):
        return False
    return "mmap_mode" not in keywords and is_pure(None, arguments[1:], keywords)


def only_reads_settings(function: Any, arguments: Any, keywords: dict[str, Any]) -> bool:
    """Whether it opens a file to read, or parses one."""
    if function is open:
        return set(keywords.get("mode", [*arguments, "r"][1])) <= set("rbt")
    return function is json.load or function is tomllib.load


def sets_options(function: Any) -> bool:
    """Whether it changes how the pure functions of its package behave."""
    is_free = isinstance(getattr(function, "__self__", None), ModuleType | None)
    return is_free and bool(re.match("(re)?set", getattr(function, "__name__", "")))


def is_inert(kind: type) -> bool:
    """Whether looking at an instance changes nothing, and only a call on it can change it."""
    if hasattr(kind, "__next__") or issubclass(kind, io.IOBase):
        return False
    return computes(module_of(kind)) or issubclass(kind, dict | list | tuple | set | PurePath)


def outer_data(function: Any) -> list[Any]:
    """What the user's function can read besides its arguments, also through its helpers."""

    def reads(obj: Any) -> list[Any]:
        if not (isinstance(obj, FunctionType) and is_users(obj)):
            return bound_to(obj)
        return [*bound_to(obj), *(x for _, x in _names_read(obj, _instructions(obj.__code__)))]

    found, pending = {}, [function]
    while pending:
        if id(obj := pending.pop()) not in found:
            found[id(obj)] = obj
            pending += reads(obj)
    return [each for each in found.values() if not callable(each)]


@functools.lru_cache(256)
def _instructions(code: CodeType) -> list[dis.Instruction]:
    """The bytecode of `code`, followed by that of its inner functions."""
    inner = [each for each in code.co_consts if isinstance(each, CodeType)]
    return [*dis.get_instructions(code), *(x for each in inner for x in _instructions(each))]


def computes(module: str) -> bool:
    return bool(_COMPUTING.match(module)) and not _ACTING_MODULES.search(module)


def _is_harmless(obj: Any, seen: _Seen) -> bool:
    """Whether a pure function that reads it, or calls it, stays pure."""
    if id(obj) in seen or isinstance(obj, Symbolic | np.ndarray):
        return True
    seen[id(obj)] = obj
    if isinstance(obj, np.ufunc):
        # One that has only a loop over objects was made from a Python function.
        return any("O" not in each for each in obj.types)
    if isinstance(obj, functools._lru_cache_wrapper):
        return _is_harmless(obj.__wrapped__, seen)
    if isinstance(obj, Wrapper):
        return False
    if isinstance(obj, functools.partial):
        return all(_is_harmless(each, seen) for each in bound_to(obj))
    if isinstance(obj, FunctionType) and is_users(obj):
        return _only_computes(obj, seen)
    if isinstance(obj, MethodType) and is_users(obj.__func__):
        return _is_harmless(obj.__func__, seen) and _is_harmless(obj.__self__, seen)
    if isinstance(obj, type) and is_users(obj):
        makers = obj.__new__, inspect.getattr_static(obj, "__init__")
        return type(obj).__call__ is type.__call__ and all(_is_harmless(x, seen) for x in makers)
    if isinstance(obj, type) or inspect.isroutine(obj):
        return _is_pure_routine(obj, seen)
    if (items := children(obj)) is not None:
        call = [type(obj).__call__] if callable(obj) else []
        return all(_is_harmless(each, seen) for each in (*call, *items.values()))
    return is_static(obj) or is_inert(type(obj))


def _is_pure_routine(routine: Any, seen: _Seen) -> bool:
    owner = getattr(routine, "__self__", None)
    if isinstance(owner, ModuleType):
        owner = None
    kind = getattr(routine, "__objclass__", None) or owner
    kind = kind if kind is None or isinstance(kind, type) else type(kind)
    home = module_of(kind) if kind is not None else ""
    if kind and issubclass(kind, MUTABLE_CONTAINERS) and not _LOOKUPS.fullmatch(routine.__name__):
        return False
    is_path = getattr(routine, "__qualname__", "").startswith("PurePath.") or (
        isinstance(routine, type) and issubclass(routine, PurePath)
    )
    if not (is_path or computes(module_of(routine) or home)) or routine is np.memmap:
        return False
    if _ACTING_NAMES.fullmatch(routine.__name__) and not isinstance(routine, type):
        return False
    if isinstance(routine, MethodType) and changes_its_object(kind, routine.__name__):
        return False
    return _is_harmless(owner, seen) and _ACTING_PARAMETERS.isdisjoint(_parameters(routine))


def _parameters(routine: Any) -> Any:
    code = getattr(inspect.unwrap(routine), "__code__", None)
    if not isinstance(code, CodeType):
        return ()
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]


def _only_computes(function: FunctionType, seen: _Seen) -> bool:
    """Whether the user's code names only harmless objects, and writes to none of them."""
    instructions = _instructions(function.__code__)
    read = list(_names_read(function, instructions))
    outer = [*bound_to(function), *(obj for _, obj in read if obj is not None)]
    has_mutable = not all(is_static(each) and children(each) is None for each in outer)
    own = function.__code__.co_varnames[:1] if function.__name__ == "__init__" else ()
    for before, each in itertools.pairwise(instructions):
        if each.opname == "STORE_ATTR" and before.opname == "LOAD_FAST" and before.argval in own:
            continue
        is_write = each.opname in _WRITES or (each.opname == "BINARY_OP" and "=" in each.argrepr)
        is_nonlocal = each.opname == "STORE_DEREF" and each.argval in function.__code__.co_freevars
        if each.opname in _STORES or is_nonlocal or (is_write and has_mutable):
            return False
    seen.names.update(name for name, obj in read if obj is None)
    acts = any(obj is None and _ACTING_NAMES.fullmatch(name) for name, obj in read)
    return not acts and all(_is_harmless(each, seen) for each in outer)


def _names_read(
    function: FunctionType, instructions: list[dis.Instruction]
) -> Iterator[tuple[str, Any]]:
    """Each global and attribute, with its value: None where that takes a run to know."""
    known, obj = vars(builtins) | function.__globals__, None
    for each in instructions:
        if each.opname == "LOAD_GLOBAL":
            obj = known.get(each.argval)
        elif each.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            obj = getattr(obj, each.argval, None) if isinstance(obj, ModuleType) else None
        else:
            obj = None
            continue
        yield each.argval, obj
