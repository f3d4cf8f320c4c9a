"""Calls host code. The first call of a kind runs it, and later ones replay its launches."""

import weakref
from collections.abc import Callable, Hashable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from s2sgrad.backends import routines
from s2sgrad.backends.cuda.devices import Device, current_device
from s2sgrad.backends.cuda.recording import Recording, has_room_for, size_to_record
from s2sgrad.backends.cuda.runs import Failures, Run, Settings, Words

# Each function remembers this many kinds of call, and forgets the oldest first.
MOST_KINDS_OF_CALL = 8

current_run: ContextVar[Run] = ContextVar("run")
_functions: weakref.WeakSet["HostFunction"] = weakref.WeakSet()


class Cell(NamedTuple):
    """A scalar output, which a kernel leaves at this position among the words seen as `dtype`."""

    position: int
    dtype: Any


class Scalar(NamedTuple):
    """A scalar output: its value on the host, and its position in the words on the device."""

    value: Any
    words: Any
    position: int

    def on_device(self) -> Any:
        return self.words.view(self.value.dtype)[self.position, ...]


@dataclass
class _Kind:
    """What is kept for calls with the same GPU, shapes, and numbers that the host uses."""

    size: int | None  # The bytes that a recording would hold, while one is still to be made.
    recording: Recording | None = None


class HostFunction:
    """Emitted host code. It takes and gives device arrays, and returns when the device is done.

    The parameters in `numbers`, given by position with their dtypes, fill the first cells.
    """

    def __init__(
        self, function: Callable[..., Any], failures: Failures, cells: int, numbers: dict[int, str]
    ) -> None:
        first_cell = 1 + max((len(each[2].split()) for each in failures), default=0)
        self.layout = Words(failures, first_cell, first_cell + cells)
        self.function, self.numbers = function, numbers
        self.kinds: dict[Hashable, _Kind] = {}
        _functions.add(self)

    def __call__(self, *arguments: Any) -> Any:
        outputs = [
            x.value if type(x) is Scalar else x
            for x in self.run(current_device(), arguments, Settings())
        ]
        return outputs[0] if len(outputs) == 1 else tuple(outputs) or None

    def run(self, device: Device, arguments: Sequence[Any], settings: Settings) -> list[Any]:
        rewind = routines.rewinder()
        # The bytes of a float tell -0.0 from 0.0, and are equal to themselves for NaN.
        key: tuple[Any, ...] = (
            device,
            device.number(),
            *[
                None if k in self.numbers else getattr(each, "shape", None) or _bytes_of(each)
                for k, each in enumerate(arguments)
            ],
        )
        while True:
            run = Run(device, self.layout, device.empty(self.layout.length, np.int64), settings)
            try:
                return self.finished(run, self.run_or_replay(run, arguments, key))
            except MemoryError:
                if not _drop_recordings():
                    raise
            except RuntimeError as error:
                recording = (kind := self.kinds.get(key)) and kind.recording
                if not (recording.recorder if recording else run).has_made_room(error):
                    raise
                self.kinds.pop(key, None)
            rewind()

    def run_or_replay(self, run: Run, arguments: Sequence[Any], key: Hashable) -> list[Any]:
        words, kind = self.first_words(arguments), self.kinds.get(key)
        if kind is not None and (size := kind.size) is not None:
            kind.size = None
            if has_room_for(run, size):
                kind.recording = Recording(run, self.execute, arguments)
        if kind and (recording := kind.recording) and recording.lock.acquire(blocking=False):
            try:
                return recording.replay(arguments, words, run)
            finally:
                recording.lock.release()
        run.device.write(run.words, words)
        try:
            outputs = self.execute(run, arguments)
        finally:
            # A failure on the device came first, and may have caused one on the host.
            run.finish()
        if kind is None:
            self.kinds[key] = _Kind(size_to_record(run, arguments, outputs))
            for old in list(self.kinds)[:-MOST_KINDS_OF_CALL]:
                self.kinds.pop(old, None)
        return outputs

    def first_words(self, arguments: Sequence[Any]) -> Any:
        words = np.zeros(self.layout.length, np.int64)
        for cell, (position, dtype) in enumerate(self.numbers.items(), self.layout.first_cell):
            words[cell:].view(dtype)[0] = arguments[position]
        return words

    def execute(self, run: Run, arguments: Sequence[Any]) -> list[Any]:
        token = current_run.set(run)
        try:
            with np.errstate(all="ignore"):
                returned = self.function(*arguments)
        finally:
            current_run.reset(token)
        if returned is None:
            return []
        return list(returned) if type(returned) is tuple else [returned]

    def finished(self, run: Run, outputs: list[Any]) -> list[Any]:
        for k, each in enumerate(outputs):
            if type(each) is Cell:
                position = each.position + self.layout.first_cell * 8 // each.dtype.itemsize
                outputs[k] = Scalar(run.seen.view(each.dtype)[position], run.words, position)
        return outputs


def _bytes_of(number: Any) -> bytes:
    return np.asarray(number).tobytes()


def _drop_recordings() -> bool:
    """Frees all recordings, and says whether there were any."""
    kinds = [kind for each in list(_functions) for kind in list(each.kinds.values())]
    had_any = any(kind.recording for kind in kinds)
    for kind in kinds:
        kind.size = kind.recording = None
    return had_any
