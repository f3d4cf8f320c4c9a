"""A call's launches, recorded once over buffers of their own, and replayed as one graph.

A replay copies the arguments in and the results out, so it gives new arrays like any other call.
"""

import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from s2sgrad.backends.cuda.runs import Run
from s2sgrad.backends.support.cuda.blocks import thread_count, thread_index
from s2sgrad.backends.support.cuda.language import device_function, device_kernel

FEWEST_COMMANDS, MOST_COMMANDS = 4, 100_000
# The device copies about this much in the time that Python takes to launch a kernel.
BYTES_PER_COMMAND = 2**23
# Recordings may take this share of the memory that is free or that they already hold.
LARGEST_SHARE = 0.25
COPIES_PER_LAUNCH = 8

_recordings: weakref.WeakSet["Recording"] = weakref.WeakSet()


@device_function
def _copy_words(target: Any, source: Any, count: int) -> None:
    position = thread_index()
    while position < count:
        target[position] = source[position]
        position += thread_count()


@device_kernel("int32* int32* int64 " * COPIES_PER_LAUNCH)
def copy_arrays(  # type: ignore[no-untyped-def]
    status, a, a0, na, b, b0, nb, c, c0, nc, d, d0, nd, e, e0, ne, f, f0, nf, g, g0, ng, h, h0, nh
):
    _copy_words(a, a0, na)
    _copy_words(b, b0, nb)
    _copy_words(c, c0, nc)
    _copy_words(d, d0, nd)
    _copy_words(e, e0, ne)
    _copy_words(f, f0, nf)
    _copy_words(g, g0, ng)
    _copy_words(h, h0, nh)


def _copy_all(run: Run, targets: Sequence[Any], sources: Sequence[Any]) -> None:
    """Copies contiguous arrays, several to a launch, as words of four bytes."""
    copies: list[Any] = []
    for target, source in zip(targets, sources, strict=True):
        if target.itemsize < 4:
            run.device.copy(target, source)
        else:
            copies += [target, source, target.nbytes // 4]
    step = 3 * COPIES_PER_LAUNCH
    for start in range(0, len(copies), step):
        given = copies[start : start + step]
        given += [*given[:2], 0] * ((step - len(given)) // 3)
        run.launch(copy_arrays, max(*given[2::3], 4) // 4, 0, 0, given)


class _Recorder(Run):
    """A run that logs its commands and does not submit them. The log keeps their memory alive."""

    def __init__(self, like: Run) -> None:
        words = like.device.empty(like.layout.length, np.int64)
        super().__init__(like.device, like.layout, words, like.settings)
        self.log: list[tuple[Callable[..., None], tuple[Any, ...]]] = []

    def submit(self, command: Callable[..., None], *arguments: Any) -> None:
        self.log.append((command, arguments))

    def play(self) -> None:
        for command, arguments in self.log:
            command(*arguments)


class Recording:
    def __init__(
        self, like: Run, execute: Callable[[Run, Sequence[Any]], list[Any]], given: Sequence[Any]
    ) -> None:
        """`execute` runs the host code, and gives its outputs."""
        self.recorder = run = _Recorder(like)
        staged = [run.allocate(x.shape, x.dtype) if is_array(x) else x for x in given]
        self.inputs = {k: each for k, each in enumerate(staged) if is_array(each)}
        self.outputs = execute(run, staged)
        self.graph = run.device.capture(run.play)
        self.first_words = b""  # What the words are known to start from.
        self.lock = threading.Lock()  # Its buffers serve one call at a time.
        _recordings.add(self)

    def replay(self, given: Sequence[Any], first_words: Any, run: Run) -> list[Any]:
        """Runs the graph and finishes `run`, whose words become a copy of the graph's."""
        device, own = run.device, self.recorder.words
        # Kernels change neither the numbers that came in, nor the status unless they fail.
        if self.first_words != (contents := first_words.tobytes()):
            device.write(own, first_words)
        self.first_words = b""
        _copy_all(run, [*self.inputs.values()], [given[k] for k in self.inputs])
        run.submit(self.graph)
        outputs = [device.empty(x.shape, x.dtype) if is_array(x) else x for x in self.outputs]
        targets, sources = ([*filter(is_array, each)] for each in (outputs, self.outputs))
        _copy_all(run, [run.words, *targets], [own, *sources])
        run.finish()
        self.first_words = contents
        return outputs


def is_array(obj: Any) -> bool:
    return bool(getattr(obj, "ndim", 0))


def size_to_record(run: Run, given: Sequence[Any], outputs: Sequence[Any]) -> int | None:
    """The bytes that a recording of a finished run would hold. None if it would gain nothing."""
    staged, results = (sum(x.nbytes for x in filter(is_array, each)) for each in (given, outputs))
    is_possible = run.is_repeatable and FEWEST_COMMANDS <= run.commands <= MOST_COMMANDS
    is_quicker = run.commands * BYTES_PER_COMMAND > staged + results
    return run.bytes + staged if is_possible and is_quicker else None


def has_room_for(run: Run, size: int) -> bool:
    held = sum(x.recorder.bytes for x in list(_recordings) if x.recorder.place == run.place)
    return held + size <= LARGEST_SHARE * (run.device.memory() + held)
