"""Leads native callers to the code and the inputs that fit Python's globals as they are now."""

import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numba.core import cgutils

from s2sgrad.backends.llvm.utilities import INT64
from s2sgrad.core.errors import UnsupportedError
from s2sgrad.deploy import freshness
from s2sgrad.deploy.inputs import ADDRESS, Inputs
from s2sgrad.deploy.watching import Watch, never, watch
from s2sgrad.runtime.dispatch import Arguments
from s2sgrad.runtime.frozen import Frozen

# Machine code is never freed, so a global that is compiled in cannot change without end.
MOST_COMPILATIONS = 32
# Calls in progress are counted on several cache lines, or threads would fight over one.
_COUNTERS, _LINE = 31, 8
_RECORD, _CHECKED = range(2)


class Entry(NamedTuple):
    """A function that Numba has `compiled`. It takes a record's address, then the arguments."""

    frozen: Frozen
    inputs: Inputs
    compiled: Any

    @property
    def address(self) -> int:
        name = self.compiled.fndesc.llvm_func_name
        return int(self.compiled.library.get_pointer_to_function(name))


class Link:
    def __init__(
        self, frozen: Frozen, examples: Callable[[], Arguments], build: Callable[[Frozen], Entry]
    ) -> None:
        self._examples, self._build = examples, build
        self.first = build(frozen)
        self._entries = [(self.first.address, self.first)]
        self._words = np.zeros(2, np.int64)
        self._calls = np.zeros((_COUNTERS, _LINE), np.int64)
        # Each record with its arrays. The last is current, and calls may still read the others.
        self._records: list[tuple[Any, Any]] = []
        self._is_unchanged: Watch = never
        self._lock = threading.RLock()
        self.refresh()

    def refresh(self) -> None:
        with self._lock:
            examples = self._examples()
            if not (self._is_unchanged(examples) or self._publish(examples)):
                self._compile(examples)
        # Taking the lock again is a fence: a call that is not counted yet will see the new record.
        with self._lock:
            if len(self._records) > 1 and not self._calls.any():
                del self._records[:-1]

    def is_current(self) -> bool:
        """Whether some entry fits the current globals, so that nothing has to be compiled."""
        with self._lock:
            return self._publish(self._examples())

    def _publish(self, examples: Arguments) -> bool:
        for address, entry in self._entries:
            call, arguments = entry.frozen.encoded(examples)
            is_unchanged, values = watch(entry.frozen, call), entry.frozen.inputs(call, arguments)
            if values and (found := entry.inputs.record(address, values)):
                words, arrays = found
                if not self._records or self._records[-1][0].tolist() != words:
                    self._records.append((record := np.array(words, np.int64), arrays))
                    self._words[_RECORD] = record.ctypes.data
                self._is_unchanged = is_unchanged
                return True
        return False

    def _compile(self, examples: Arguments) -> None:
        first = self.first.frozen
        if len(self._entries) < MOST_COMPILATIONS:
            entry = self._build(first.again(examples))
            if entry.compiled.signature != self.first.compiled.signature:
                raise UnsupportedError(
                    f"what {first.name} reads has changed, and with it the type of its result",
                    "Compile its caller again, or pass what changes as an argument.",
                    first.location,
                )
            self._entries.insert(0, (entry.address, entry))
            if self._publish(examples):
                return
        raise UnsupportedError(
            f"what {first.name} has compiled in keeps changing, under a compiled caller",
            "Pass what changes as an argument, or keep it in an array.",
            first.location,
        )

    # In the caller's code

    def check(self, context: Any, builder: Any, *, on_any_thread: bool) -> Any:
        """Whether the link is current, after a refresh if need be. If not, an exception is set."""
        checked = _word(context, builder, self._words, _CHECKED)
        return freshness.ensure(context, builder, self, checked, on_any_thread=on_any_thread)

    def call(self, context: Any, builder: Any, operands: Sequence[Any]) -> tuple[Any, Any]:
        """Calls the current entry with the current record. Gives Numba's status and the result."""
        # The page of the stack picks a counter, since each thread has its own stack.
        page = builder.lshr(builder.ptrtoint(cgutils.alloca_once(builder, INT64), INT64), INT64(12))
        line = builder.mul(builder.urem(page, INT64(_COUNTERS)), INT64(_LINE))
        counter = builder.gep(_word(context, builder, self._calls, 0), [line])
        builder.atomic_rmw("add", counter, INT64(1), "seq_cst")
        record = builder.load_atomic(_word(context, builder, self._words, _RECORD), "seq_cst", 8)
        words = builder.inttoptr(record, INT64.as_pointer())
        address = builder.load(builder.gep(words, [INT64(ADDRESS)]))
        outcome = self.call_at(context, builder, address, [record, *operands])
        builder.atomic_rmw("sub", counter, INT64(1), "release")
        return outcome

    def call_at(
        self, context: Any, builder: Any, address: Any, operands: Sequence[Any]
    ) -> tuple[Any, Any]:
        convention, signature = context.call_conv, self.first.compiled.signature
        prototype = convention.get_function_type(signature.return_type, signature.args)
        function = builder.inttoptr(address, prototype.as_pointer())
        status, value = convention.call_function(
            builder, function, signature.return_type, signature.args, operands
        )
        return status, value


def _word(context: Any, builder: Any, words: Any, position: int) -> Any:
    # A dynamic address keeps the caller out of Numba's cache, where it would go stale.
    first = context.add_dynamic_addr(builder, words.ctypes.data + 8 * position, "s2sgrad")
    return builder.bitcast(first, INT64.as_pointer())
