"""`explain`: what the code stores, recomputes, copies and runs in parallel, by the user's line."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from s2sgrad.core.errors import Location
from s2sgrad.ir.affine import affine
from s2sgrad.ir.calls import functions_of
from s2sgrad.ir.dataflow import channel_edges, closure
from s2sgrad.ir.nodes import Block, Function, Op, Value
from s2sgrad.ir.regions import is_region, repeats, trip_count
from s2sgrad.lower.device.notes import device_notes
from s2sgrad.lower.estimates import Estimates
from s2sgrad.primitives.elementwise import Elementwise
from s2sgrad.primitives.layout import grow


def explanation(
    functions: Sequence[Function], arguments: Sequence[Any], target: str
) -> tuple[str, int]:
    """Returns the text and the bytes stored, for a call of the first function."""
    reader = _Reader(Estimates(functions[0], arguments))
    for function in (each for root in functions for each in functions_of(root)):
        reader.read(function)
        for op, label, detail in (device_notes if target == "cuda" else _cpu_notes)(function):
            for inner in op.walk():
                reader.note(inner, label, detail)
    more = ", and more as it runs" if reader.grows else ""
    lines = [f"{functions[0].name}: {_amount(reader.total)} stored{more}"]
    for place in sorted(reader.notes, key=lambda each: (each.file, each.line)):
        lines += ["", f"{os.path.basename(place.file)}:{place.line}: {place.text}"]
        for label, details in reader.notes[place].items():
            lines.append(f"    {label}: {', '.join(details)}" if details else f"    {label}")
    return "\n".join(lines), reader.total


def _cpu_notes(function: Function) -> Iterator[tuple[Op, str, str]]:
    for op in function.body.walk():
        if op.mode.parallel or op.attributes.get("threads", 1) > 1:
            yield op, "runs in parallel", "on threads, when there is enough to do"
        if op.mode.vector:
            yield op, "runs in parallel", "in vector lanes"


def _amount(count: int) -> str:
    return f"{count:,} bytes"


class _Reader:
    def __init__(self, estimates: Estimates) -> None:
        # A thread's part has about the size of any other. An iteration need not.
        estimates.loops = {x: loop for x, loop in estimates.loops.items() if loop.mode.parallel}
        self.estimates = estimates
        self.notes: dict[Location, dict[str, dict[str, None]]] = defaultdict(dict)
        self.total, self.grows = 0, False

    def note(self, op: Op, label: str, detail: str = "") -> None:
        if op.origin.location is not None:
            details = self.notes[op.origin.location].setdefault(label, {})
            if detail:
                details[detail] = None

    def read(self, function: Function) -> None:
        ops = list(function.body.walk())
        self.versions: dict[Value, list[Value]] = defaultdict(list)
        for op in ops:
            renames = op.primitive.writes_in_place or op.primitive is grow or op.primitive.is_view
            renamed = zip(op.operands[:1], op.results, strict=False) if renames else ()
            for old, new in [*channel_edges(op), *renamed]:
                if new.rank:
                    self.versions[old].append(new)
        self.growing = {op.result for op in ops if op.primitive is grow}
        self.read_by_derivative = {
            v for op in ops if op.origin.derived and not is_region(op) for v in op.operands
        }
        self.block(function.body, in_loop=False)

    def block(self, block: Block, in_loop: bool) -> None:
        for op in block.ops:
            for inner in op.blocks:
                self.block(inner, in_loop or repeats(op))
            is_formula = isinstance(op.primitive, Elementwise) and op.result.is_float
            if op.primitive.allocates and op.result.rank:
                self.allocation(op, in_loop)
            elif op.origin.role == "recomputed" and is_formula:
                self.note(op, "recomputed", op.result.name)

    def allocation(self, op: Op, in_loop: bool) -> None:
        array, role = op.result, op.origin.role
        versions = closure([array], self.versions.__getitem__)
        is_kept = not (
            role or op.origin.derived or in_loop or versions.isdisjoint(self.read_by_derivative)
        )
        if role not in ("stored", "copied") and not is_kept:
            return
        grows, count = not versions.isdisjoint(self.growing), array.dtype.itemsize
        shape = array.shape[1:] if grows else array.shape
        sizes = [self.estimates.number(affine(each)) for each in shape]
        teams = (loop for loop in self.estimates.loops.values() if op in loop.walk())
        sizes += [self.estimates.number(trip_count(each)) for each in teams]
        for each in sizes:
            count *= max(each or 0, 0)
        amount = "a size that depends on the data" if None in sizes else _amount(count)
        if grows:
            amount += " for each pass"
        name = array.name or "an array"
        self.note(op, "copied" if role == "copied" else "stored", f"{name} ({amount})")
        if role != "copied":
            self.grows |= grows or None in sizes
            self.total += 0 if grows else count
