"""One row of the table of library functions, and the inputs that it is tried on."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module

import numpy as np

from support.library import table

SIZES = {"m": 5, "n": 6, "k": 7}
INPUTS = ("strided", "broadcast", "length-1", "empty")


@dataclass
class Row:
    covers: tuple
    call: Callable
    shapes: tuple[str, ...]
    low: float
    high: float
    compiled: bool

    @property
    def name(self):
        first = self.covers[0]
        return first if isinstance(first, str) else getattr(first, "__name__", type(first).__name__)

    def arguments(self, kind):
        random = np.random.default_rng(0)
        last = len(self.shapes) - 1
        return [self._draw(random, each, kind, k == last) for k, each in enumerate(self.shapes)]

    def _draw(self, random, letters, kind, is_last):
        fixed = {"length-1": 1, "empty": 0}.get(kind)
        shape = [int(c) if c.isdigit() else SIZES[c] if fixed is None else fixed for c in letters]
        if not shape:
            return random.uniform(self.low, self.high)
        if kind == "broadcast" and is_last and letters[0] in SIZES:
            shape[0] = 1
        backing = random.uniform(self.low, self.high, [2 * size for size in reversed(shape)])
        return backing[(slice(None, None, -2),) * len(shape)].T


def row(covers, *shapes, call=None, low=-1.0, high=1.0, compiled=False, **keywords):
    """`call` takes one float64 argument for each of `shapes`, and gives numbers and arrays.

    covers:   the registered function, ".name" for a method or attribute, or a tuple of these.
    shapes:   a letter of `SIZES` or a digit for each axis; "" is a number. The default is "n".
    call:     by default the function itself, with `keywords`.
    compiled: whether it has code of its own for the `cpu` target, and so is also run there.
    """
    covers = covers if isinstance(covers, tuple) else (covers,)
    function = covers[0]
    call = call or (lambda *arguments: function(*arguments, **keywords))
    return Row(covers, call, shapes or ("n",), low, high, compiled)


def all_rows():
    modules = pkgutil.iter_modules(table.__path__, f"{table.__name__}.")
    return [row for module in modules for row in import_module(module.name).ROWS]
