"""One run of host code: the work that it gives the device, and the status that comes back."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from s2sgrad.backends.cuda.cublas import blas_layout
from s2sgrad.backends.cuda.devices import Device
from s2sgrad.backends.support.cuda.language import LARGEST_BLOCK, WARP, Kernel
from s2sgrad.core.errors import DeviceError, ScratchTooSmallError
from s2sgrad.lower.device.kernels.launches import MOST_PARTIALS

# A kernel with neither totals nor scratch relies on a thread for each item.
MOST_BLOCKS = 2**31 - 1
# As many threads as the largest cards hold at once.
RESIDENT_THREADS = 2**18
# Smaller teams leave more rows under way than the caches hold.
SMALLEST_TEAM = 128
# Threads with tapes take many registers and unequal times, so small blocks pack better.
BLOCK_WITH_TAPES = 128
# Scratch up to this size is taken without asking the driver what is free, which is slow.
SMALL_SCRATCH_BYTES = 2**24
# The host's figure is only a bound. A thread gets more elements than this once it has asked.
MOST_FIRST_ROOM = 2**22

# An exception, its message, and the dtypes of its details.
Failures = Sequence[tuple[type[Exception], str, str]]


class Words(NamedTuple):
    """The layout of a call's small memory: the status, the details of a failure, and the cells."""

    failures: Failures
    first_cell: int
    length: int

    def raise_failure(self, seen: Any) -> None:
        if seen[0]:
            kind, message, dtypes = self.failures[seen[0] - 1]
            pairs = zip(seen[1:, None], dtypes.split(), strict=False)
            raise kind(message, *(word.view(dtype)[0] for word, dtype in pairs))


class Settings(NamedTuple):
    cache: bool = True  # Whether cubins are kept on disk.
    memory: int | None = None  # The most bytes of scratch.


class Run:
    def __init__(self, device: Device, layout: Words, words: Any, settings: Settings) -> None:
        self.device, self.layout, self.words, self.settings = device, layout, words, settings
        self.place = device, device.number()
        self.seen: Any = None  # The host's copy of the words. New work invalidates it.
        self.scratch: dict[str, Any] = {}
        # Each kernel with scratch and its room, by the message with which it asks for more.
        self.rooms: dict[str, tuple[Kernel, int]] = {}
        self.gemm: Callable[..., None] | None = None
        self.commands = self.bytes = 0
        # Whether all its work follows from the sizes and numbers that it was called with.
        self.is_repeatable = True

    def submit(self, command: Callable[..., None], *arguments: Any) -> None:
        self.commands += 1
        self.seen = None
        command(*arguments)

    def allocate(self, shape: Any, dtype: Any) -> Any:
        array = self.device.empty(shape, dtype)
        self.bytes += array.nbytes
        return array

    def finish(self) -> Any:
        """Wait until the device is done. Gives the words, or raises what a kernel has reported."""
        if self.seen is None:
            self.seen = self.device.download(self.words)
        self.layout.raise_failure(self.seen)
        return self.seen

    def launch(self, kernel: Kernel, count: int, team: int, room: int, arguments: Any) -> int:
        largest = BLOCK_WITH_TAPES if kernel.scratch and not team else LARGEST_BLOCK
        blocks, size = _grid(count, team, kernel.has_totals, largest)
        if kernel.scratch:
            room = max(min(room, MOST_FIRST_ROOM), kernel.room, 1)
            self.rooms[f"{ScratchTooSmallError.__name__}: {kernel.name}"] = kernel, room
            blocks, size = self.affordable(kernel, blocks, size, team, room)
            owners = blocks if team else blocks * size
            arguments = (*arguments, *self.scratch_for(kernel, owners * room), room)
        if (launcher := kernel.loaded.get(self.place)) is None:
            launcher = self.device.load(kernel, cache=self.settings.cache)
            kernel.loaded[self.place] = launcher
        self.submit(launcher, blocks, size, (self.words, *arguments))
        return blocks

    def affordable(
        self, kernel: Kernel, blocks: int, size: int, team: int, room: int
    ) -> tuple[int, int]:
        """Shrinks the grid until its scratch fits in memory. Each thread then takes more items."""
        each = room * sum(np.dtype(dtype).itemsize for dtype in kernel.scratch)
        blocks = min(blocks, RESIDENT_THREADS // size)
        owners = blocks if team else blocks * size
        budget = self.settings.memory or each * owners
        if each * owners > SMALL_SCRATCH_BYTES:
            held = sum(array.nbytes for array in self.scratch.values())
            budget = min(budget, (self.device.memory() + held) // 2)
        owners = max(min(owners, budget // each), 1)
        if team:
            return owners, size
        size = min(size, max(1 << owners.bit_length() - 1, WARP if kernel.has_totals else 1))
        return max(owners // size, 1), size

    def scratch_for(self, kernel: Kernel, elements: int) -> Iterator[Any]:
        for position, dtype in enumerate(kernel.scratch):
            key = f"{dtype} {kernel.scratch[:position].count(dtype)}"
            if key not in self.scratch or len(self.scratch[key]) < elements:
                self.scratch.pop(key, None)
                self.scratch[key] = self.allocate(elements, dtype)
            yield self.scratch[key]

    def has_made_room(self, error: Exception) -> bool:
        """If the error says that a kernel ran out of scratch, gives it more for the next run."""
        if not (error.args and error.args[0] in self.rooms):
            return False
        kernel, room = self.rooms[error.args[0]]
        kernel.room = max(2 * int(error.args[1]), 4 * room)
        return True

    def multiply(self, result: Any, left: Any, right: Any, adds: bool) -> None:
        device = self.device
        self.gemm = self.gemm or device.multiplier()
        target, *factors = map(self.as_matrix, (result, left, right))
        self.submit(self.gemm, target, *factors, adds)
        if target is not result:
            self.submit(device.copy, result, target)

    def as_matrix(self, view: Any) -> Any:
        return view if blas_layout(view)[1] else self.copy_of(view)

    def copy_of(self, array: Any) -> Any:
        copy = self.allocate(array.shape, array.dtype)
        self.submit(self.device.copy, copy, array)
        return copy


def _grid(count: int, team: int, has_totals: bool, largest: int) -> tuple[int, int]:
    """The number of blocks, and their size. With a `team`, each item has a block of its own."""
    if team:
        wanted = min(team, max(RESIDENT_THREADS // count, SMALLEST_TEAM))
    else:
        wanted = max(count, WARP) if has_totals else count
    size = min(1 << (max(wanted, WARP if team else 1) - 1).bit_length(), largest)
    blocks = count if team else -(-count // size)
    if has_totals:
        return min(blocks, MOST_PARTIALS), size
    if blocks > MOST_BLOCKS:
        raise DeviceError(f"a loop of {count} passes is more than one launch can hold")
    return blocks, size
