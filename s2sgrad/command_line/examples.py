"""Builds example arguments from types written on a command line. Nothing is evaluated."""

import ast
import functools
import re
from typing import Any

import numpy as np

from s2sgrad.runtime.specializations import LARGE_ARRAY
from s2sgrad.signature.specs import SMALL_AXIS

HELP = (
    "the type of each argument, or name=type: float, int, bool, a dtype such as float32 or f32, "
    "an array such as 'float64[:, 3]', a literal such as 2 or \"'same'\", or a tuple, list or "
    "dict of these"
)

_ANY_SIZE = 2 * SMALL_AXIS  # Too long to be compiled in.
_STRING_OR_UNKNOWN = re.compile(r"""('(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")|\?""")
_PYTHON_NUMBERS = {"float": 1.0, "int": _ANY_SIZE, "bool": True, "complex": 1j}
_NAMES = (
    "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64 complex64 complex128"
)
_DTYPES = {name: np.dtype(name) for name in [*_NAMES.split(), *_PYTHON_NUMBERS]}
_DTYPES |= {
    f"{each.kind}{8 * each.itemsize}": each for each in _DTYPES.values() if each.kind != "b"
}


def examples(texts: list[str], *, large: bool) -> tuple[list[Any], dict[str, Any]]:
    """With `large`, an axis of unspecified size is long enough to make a large call."""
    args, kwargs, any_size = [], {}, LARGE_ARRAY if large else _ANY_SIZE
    for text in texts:
        name, is_named, rest = text.partition("=")
        if is_named and name.isidentifier():
            if name in kwargs:
                raise ValueError(f"{name} is given twice")
            kwargs[name] = _example(rest, any_size)
        else:
            args.append(_example(text, any_size))
    return args, kwargs


def _example(text: str, any_size: int) -> Any:
    try:
        # The IR is printed with "?" for a size that is not compiled in.
        source = _STRING_OR_UNKNOWN.sub(lambda match: match[1] or ":", text)
        return _value(ast.parse(source.strip(), mode="eval").body, any_size)
    except (KeyError, MemoryError, SyntaxError, TypeError, ValueError):
        raise ValueError(f"{text!r} is not a type. Give {HELP}.") from None


def _value(node: ast.expr, any_size: int) -> Any:
    value = functools.partial(_value, any_size=any_size)
    match node:
        case ast.Name(name):
            return _PYTHON_NUMBERS[name] if name in _PYTHON_NUMBERS else _DTYPES[name].type(1)
        case ast.Subscript(ast.Name(name), axes):
            sizes = axes.elts if isinstance(axes, ast.Tuple) else [axes]
            shape = [_size(each, any_size) for each in sizes]
            return np.broadcast_to(np.zeros((), _DTYPES[name]), shape)
        case ast.Tuple(items):
            return tuple(map(value, items))
        case ast.List(items):
            return list(map(value, items))
        case ast.Dict(keys, items):
            return {ast.literal_eval(k or ""): value(x) for k, x in zip(keys, items, strict=True)}
    return ast.literal_eval(node)


def _size(node: ast.expr, any_size: int) -> Any:
    is_any = isinstance(node, ast.Slice) and node.lower is node.upper is None
    return any_size if is_any else ast.literal_eval(node)
