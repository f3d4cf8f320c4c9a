"""A quick test that the globals and defaults of a frozen function are the same objects still."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from s2sgrad.core.static import is_same_static
from s2sgrad.core.trees import leaves
from s2sgrad.deploy.inputs import is_readable
from s2sgrad.runtime.dispatch import Arguments
from s2sgrad.runtime.frozen import Frozen
from s2sgrad.signature.call import GETTER_ERRORS, Call

Watch = Callable[[Arguments], bool]


def never(examples: Arguments) -> bool:
    return False


def watch(frozen: Frozen, call: Call) -> Watch:
    """Makes the test. It is `never` for inputs that identity cannot vouch for, such as copies."""
    examples = list(call.arguments.values())
    captures = [each.program.captures for each in (frozen.general, frozen.tuned) if each]
    getters = [fetch for x in captures for fetch, _ in (*x.guards.values(), *x.inputs)]
    try:
        seen = [fetch(call) for fetch in getters]
    except GETTER_ERRORS:
        return never
    arrays = list({id(x): x for x in [*seen, *call.given] if isinstance(x, np.ndarray)}.values())
    known = set(map(id, [*seen, *leaves(examples)]))
    is_direct = all(id(each) in known and is_readable(each) and each.ndim for each in arrays)
    if call.containers or call.objects or call.outcomes or not is_direct:
        return never
    places = list(map(_place, arrays))

    def is_unchanged(now: Arguments) -> bool:
        try:
            found = [fetch(call) for fetch in getters]
        except GETTER_ERRORS:
            return False
        return (
            all(map(operator.is_, now.values(), examples))
            and all(map(is_same_static, found, seen))
            and list(map(_place, arrays)) == places
        )

    return is_unchanged


def _place(array: Any) -> Any:
    """Where the array lies, since it can be reshaped and resized in place."""
    return array.ctypes.data, array.shape, array.strides, array.dtype
