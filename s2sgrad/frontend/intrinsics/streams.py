"""Unrolls a loop over an iterator of Python's whose items differ in type, as a last resort.

One loop body cannot serve them all. So the items are listed first and the loop is unrolled, where
the program could not tell: the loop takes every item, and makes no call to Python in between.
"""

from collections.abc import Hashable, Iterator
from typing import Any

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.journal import Journal
from s2sgrad.core.records import boxed_next
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.control.iteration import elements, iterator
from s2sgrad.frontend.intrinsics.registry import intrinsic
from s2sgrad.frontend.python_calls.emitting import emit_call
from s2sgrad.frontend.python_calls.exported import ExportedCall
from s2sgrad.frontend.python_calls.in_turn import call_in_turn
from s2sgrad.frontend.values.symbolic import Returned
from s2sgrad.ir.nodes import FLOAT
from s2sgrad.library import intrinsics
from s2sgrad.signature.answers import Answer, answer_of
from s2sgrad.signature.call import Call
from s2sgrad.signature.decoding import decoder

# An endless iterator, whose loop ends by raising, must not be listed for ever.
MOST_ITEMS = 2**16


@intrinsic(intrinsics.listed_items)
def listed_items(cx: Context, source: Any) -> Any:
    consumer, profile, line = cx.frame.consumer, cx.settings.profile, cx.location
    if cx.is_in_loop or consumer is None or consumer.may_stop:
        return None
    if not profile.lists_streams:
        profile.has_streams = True
        return None

    def take_back(call: Call) -> int:
        taken = call.outcomes.setdefault((_Taken, line), _Taken(call, line))
        for handle in call.outcomes[Journal].withdraw((line, boxed_next.__name__)):
            taken.add(call.objects[int(handle)])
        return call.place_of(taken)

    taken = Returned(_Taken, cx.wrap(emit_call(cx, take_back, "taken", [], FLOAT, pure=True)))
    listed = call_in_turn(ExportedCall(cx, _Taken.with_the_rest, taken, source), acts=True)
    items = elements(cx, listed)
    count = len(cx.captures.sites)

    def check() -> None:
        if len(cx.captures.sites) > count:
            raise _unlike_items("prints, draws or calls an unknown function")

    items.checks.append(check)
    return iterator(cx, items)


class _Taken:
    """Copies of an iterator's items, beginning with those that earlier code has been given."""

    __slots__ = "boxes", "call", "line"

    def __init__(self, call: Call, line: Hashable) -> None:
        self.call, self.line = call, line
        self.boxes: list[Any] = []

    def add(self, answer: Answer) -> None:
        self.boxes.append(decoder(answer.form.tree)(self.call, [x[()] for x in answer.values]))

    def with_the_rest(self, source: Iterator[Any]) -> list[Any]:
        while not self.boxes or self.boxes[-1] is not None:
            if len(self.boxes) > MOST_ITEMS:
                raise _unlike_items(f"has over {MOST_ITEMS} passes")
            self.add(answer_of(self.call, [boxed_next(source)], keeps=False))
        del self.call.outcomes[_Taken, self.line]
        return [box[0] for box in self.boxes[:-1]]


def _unlike_items(reason: str) -> UnsupportedError:
    return UnsupportedError(
        f"the items of this iterator are of different kinds, and the loop {reason}",
        "Loop over list(iterator).",
    )
