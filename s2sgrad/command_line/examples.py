"""Example arguments, from types as they are written on a command line. Nothing is evaluated."""

import ast
from typing import Any

import numpy as np

from s2sgrad.frontend.outside.arguments import SMALL_AXIS

HELP = (
    "the type of each argument, or name=type: float, int, bool, a dtype such as float32 or f32, "
    "an array such as 'float64[:, 3]', a literal such as 2 or \"'same'\", or a tuple, list or "
    "dict of these"
)

_ANY_SIZE = 2 * SMALL_AXIS  # Too long to be compiled in.
_PYTHON_NUMBERS = {"float": 1.0, "int": _ANY_SIZE, "bool": True, "complex": 1j}
_NAMES = (
    "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64 complex64 complex128"
)
_DTYPES = {name: np.dtype(name) for name in [*_NAMES.split(), *_PYTHON_NUMBERS]}
_DTYPES |= {
    f"{each.kind}{8 * each.itemsize}": each for each in _DTYPES.values() if each.kind != "b"
}


def examples(texts: list[str]) -> tuple[list[Any], dict[str, Any]]:
    args, kwargs = [], {}
    for text in texts:
        name, is_named, rest = text.partition("=")
        if is_named and name.isidentifier():
            kwargs[name] = _example(rest)
        else:
            args.append(_example(text))
    return args, kwargs


def _example(text: str) -> Any:
    try:
        # The IR is printed with "?" for a size that is not compiled in.
        source = text if text.startswith(("'", '"')) else text.replace("?", ":")
        return _value(ast.parse(source.strip(), mode="eval").body)
    except (KeyError, MemoryError, SyntaxError, TypeError, ValueError):
        raise ValueError(f"{text!r} is not a type. Give {HELP}.") from None


def _value(node: ast.expr) -> Any:
    match node:
        case ast.Name(name):
            return _PYTHON_NUMBERS[name] if name in _PYTHON_NUMBERS else _DTYPES[name].type(1)
        case ast.Subscript(ast.Name(name), axes):
            sizes = axes.elts if isinstance(axes, ast.Tuple) else [axes]
            return np.zeros(list(map(_size, sizes)), _DTYPES[name])
        case ast.Tuple(items):
            return tuple(map(_value, items))
        case ast.List(items):
            return list(map(_value, items))
        case ast.Dict(keys, items):
            return {ast.literal_eval(k or ""): _value(x) for k, x in zip(keys, items, strict=True)}
    return ast.literal_eval(node)


def _size(node: ast.expr) -> Any:
    is_any = isinstance(node, ast.Slice) and node.lower is node.upper is None
    return _ANY_SIZE if is_any else ast.literal_eval(node)
