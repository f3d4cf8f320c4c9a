"""Stubs for the operations that the library is written over. The frontend translates each."""

from collections.abc import Callable
from typing import Any

import numpy as np

from s2sgrad.library.registry import F

RUN_WHEN_COMPILING: set[Callable[..., Any]] = set()


def run_when_compiling(function: F) -> F:
    """Marks a function to be run at compile time, on constants. What it raises, the call raises."""
    RUN_WHEN_COMPILING.add(function)
    return function


def constant(value: Any) -> Any:
    """Returns `value` as a constant, and specialises the code on the arguments that decide it."""


def setting(number: Any) -> Any:
    """Returns `number`. If it is an integer argument, the code is specialised on it."""
    return number


def refuse(problem: str, remedy: str) -> Any:
    """Raise `UnsupportedError` at the user's line, if the call gets here."""


def from_source(function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """Calls `function`. If it is SciPy's, its source is read even where no derivative needs it."""
    return function(*arguments, **keywords)


def special_values(parameter: Any) -> Any:
    """The values of `parameter` that the code so far has singled out.

    Each is a pair: `(c, 0)` for `parameter == c`, and `(c, d)` for `abs(parameter - c) < d`
    if `d` is tiny.
    """


def set_flags(a: Any, write: Any = None) -> None:
    """`np.ndarray.setflags`"""


def is_writeable(a: Any) -> bool:
    """`a.flags.writeable`"""


def in_memory(a: Any) -> Any:
    """The row-major array that `a` is a view of, and its offset and its strides in elements."""


def as_instance(kind: Any, array: Any) -> Any:
    """A new instance of a subclass of `np.ndarray`, with no attributes, that is `array`."""


def plain_array(obj: Any) -> Any:
    """The array that an instance of a subclass of `np.ndarray` is. Anything else as it is."""


def count_to(count: int) -> Any:
    """The integers from 0 below `count`."""


def reshaped(a: Any, shape: Any, only_contiguous: bool = False) -> Any:
    """`np.reshape` in row-major order. With `only_contiguous`, a view just where `ravel` is."""


def stretched(a: Any, shape: Any) -> Any:
    """A new array with the elements of `np.broadcast_to(a, shape)`."""


def as_view(copy: Any, base: Any, offset: Any, strides: Any, writeable: bool = True) -> Any:
    """`copy`, which was just computed from `base`, where NumPy would have given a view of `base`.

    Its element `index` is element `offset + dot(index, strides)` of `base` in row-major order.
    """


def add_at(a: Any, key: Any, values: Any) -> None:
    """`np.add.at`"""


def summed(a: Any, axis: Any, dtype: Any, keepdims: bool) -> Any:
    """`np.sum`"""


def extremum(a: Any, axis: Any, keepdims: bool, largest: bool) -> Any:
    """`np.max` or `np.min`"""


def complex_from(real: Any, imag: Any) -> Any:
    """`real + 1j * imag` in new memory, where either part may be infinite."""


def endless(item_at: Any, has_items: bool = True) -> Any:
    """An iterator over `item_at(0)`, `item_at(1)` and so on."""


def taken_whole(iterable: Any) -> Any:
    """Lists `iterable` where that is safe, for a loop that needs all its items and their count."""


def listed_items(iterator: Any) -> Any:
    """Lists an iterator of Python's, if its loop cannot take the items one by one. Else None."""


def may_be_integer(number: Any) -> bool:
    """Whether Python has an integer here on some paths, even if compiled code has a float."""


def is_constant(value: Any) -> bool:
    """Whether `value` is known when compiling."""


def in_python(
    function: Any, arguments: Any, keywords: Any, returns: Any = None, shape: Any = ()
) -> Any:
    """Call `function` in Python, just here and once. Arguments must carry no derivative.

    `returns` is the dtype of a result of that shape, the class of a random generator, or None.
    """


def is_after(function: Any) -> Any:
    """Whether the code so far, on any path, gives `function` to `in_python`."""


def solved_in_python(
    solver: Any, function: Any, point: Any, arguments: Any, keywords: Any, like: Any
) -> Any:
    """`solver(function, *arguments, **keywords)`, which has the type of `like` and no derivative.

    `function` is compiled for an argument like `point`, and so is each keyword `fprime...`.
    """


def as_root(
    solution: Any, residual: Any, name: str, share: Any, slack: Any, is_guessed: bool
) -> Any:
    """`solution`, differentiated through `residual(solution) == 0`.

    It has to be a root within `share` of itself plus `slack`. If that `is_guessed`, a root near 0
    is allowed more.
    """


def as_integral(value: Any, integrand: Any, low: Any, high: Any, points: Any) -> Any:
    """`value`, differentiated as that integral. The integrand may be rough at `points`."""


def unusable(description: str, remedy: str) -> Any:
    """A value that is refused wherever it is used."""


def as_thread(thread: Any, kernel: Any, arguments: Any) -> Any:
    """`kernel(*arguments)`, during which `this_thread()` is `thread`."""


def this_thread() -> Any:
    """The thread that runs this code. It is refused outside a launch."""


def is_on_device(a: Any) -> bool | None:
    """Whether `a` would be on a GPU in plain Python. None if that is not known."""


def placed(a: Any, on_device: bool) -> Any:
    """Returns `a`, and records whether plain Python would have made it on a GPU."""


def moved(a: Any, to_device: bool) -> Any:
    """Returns `a` if it is on that side, else a copy. In doubt, the copy may overlap `a`."""


def numpy_dtype(dtype: Any) -> Any:
    """Like `np.dtype`, but it takes Numba's types too."""
    is_numbas = type(dtype).__module__.startswith("numba")
    return np.dtype(dtype.name if is_numbas else dtype)
