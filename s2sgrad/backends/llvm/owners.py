"""References to memory, held in numbered slots.

The slots belong to the caller, which empties them however the function ends. So a failure needs
no code of its own to clean up, and leaks nothing.
"""

from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any

from numba.core import cgutils

from s2sgrad.backends.llvm.utilities import INT64, POINTER, VOID, call_external, call_shared


class Owners:
    def __init__(self, builder: Any, slots: Any) -> None:
        self.builder, self._slots = builder, slots
        self._numbers: dict[Hashable, int] = {}
        self.borrowed: list[Any] = []
        self.temporaries: set[int] = set()  # The slots that the current statement has filled.

    def __len__(self) -> int:
        return len(self._numbers)

    def slot(self, key: Hashable) -> int:
        return self._numbers.setdefault(key, len(self._numbers))

    def borrow(self, reference: Any) -> int:
        """A stand-in for a slot, for memory that the caller keeps alive."""
        self.borrowed.append(reference)
        return -len(self.borrowed)

    def share(self, caller: "Owners", counterparts: Mapping[Any, Any]) -> None:
        """Use the caller's numbering of slots, in a function that is passed those slots."""
        self._numbers = caller._numbers
        self.borrowed = [counterparts[each] for each in caller.borrowed]

    def temporary(self) -> int:
        number = self.slot(len(self.temporaries))
        self.temporaries.add(number)
        return number

    def address(self, slot: int) -> Any:
        return self.builder.gep(self._slots, [INT64(slot)], inbounds=True)

    def reference(self, slot: int | None) -> Any:
        if slot is None or slot < 0:
            return POINTER(None) if slot is None else self.borrowed[-1 - slot]
        return self.builder.load(self.address(slot))

    def new_reference(self, slot: int | None) -> Any:
        reference = self.reference(slot)
        call_external(self.builder, "NRT_incref", VOID, [reference])
        return reference

    def hand_over(self, moves: Sequence[tuple[int | None, int]], dying: Collection[int]) -> None:
        """Fill each target from its source at once, and empty the temporaries and the `dying`."""
        builder, dying = self.builder, {*dying, *self.temporaries}
        self.temporaries, references = set(), []
        for source, _ in moves:
            if source in dying:
                dying.remove(source)
                references.append(self.reference(source))
                builder.store(POINTER(None), self.address(source))
            else:
                references.append(self.new_reference(source))
        for slot in sorted(dying):
            release(builder, self.address(slot), 1)
        for reference, (_, target) in zip(references, moves, strict=True):
            builder.store(reference, self.address(target))


def release(builder: Any, first: Any, count: int) -> None:
    call_shared(builder, _release, VOID, [first, INT64(count)])


def _release(builder: Any, first: Any, count: Any) -> None:
    with cgutils.for_range(builder, count) as loop:
        slot = builder.gep(first, [loop.index])
        call_external(builder, "NRT_decref", VOID, [builder.load(slot)])
        builder.store(POINTER(None), slot)
