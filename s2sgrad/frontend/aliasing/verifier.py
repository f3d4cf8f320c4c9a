"""Checks the invariants that `State` documents. With S2SGRAD_VERIFY, it runs on each statement."""

from collections.abc import Iterator
from typing import Any

from s2sgrad.core.errors import InternalError
from s2sgrad.core.trees import leaves
from s2sgrad.frontend.aliasing.state import State
from s2sgrad.frontend.values.symbolic import Array, Cell, Maybe, Object
from s2sgrad.ir.builder import Builder
from s2sgrad.ir.dataflow import closure
from s2sgrad.ir.nodes import BOOL, FALSE, TRUE, Value
from s2sgrad.primitives.indexing import encode


def verify_aliases(b: Builder, state: State) -> None:
    for check in (_memory, _flags, _stand_ins, _overlaps, _reachable):
        for fault in check(b, state):
            raise InternalError(f"invalid alias state: {fault}")


def _memory(b: Builder, state: State) -> Iterator[str]:
    for cell, value in state.memory.items():
        if value is not None and (value.dtype, value.rank) != (cell.dtype, cell.rank):
            yield f"{_name(cell)} holds {value}, which has another type"
        if value is not None and not b.sees(value):
            yield f"{_name(cell)} holds {value}, which is out of scope"


def _flags(b: Builder, state: State) -> Iterator[str]:
    for (older, younger), flag in state.aliases.items():
        pair = f"{_name(older)} and {_name(younger)}"
        if older.age >= younger.age:
            yield f"{pair} are aliases in the wrong order"
        if (older.dtype, older.rank) != (younger.dtype, younger.rank):
            yield f"{pair} are aliases of different types"
        if older.window or younger.window:
            yield f"{pair} are aliases, but one is a window"
        if not _is_flag(b, flag):
            yield f"{pair} have no usable flag"
        for one, other in ((older, younger), (younger, older)) if flag is TRUE else ():
            thirds = {cell for key in state.aliases if one in key for cell in key}
            if any(state.same(other, x) is FALSE is not state.same(one, x) for x in thirds):
                yield f"{pair} are one array, but have different aliases"
    for cell, links in (state.links or {}).items():
        if not all(_is_flag(b, flag) and other.rank == cell.rank for flag, other in links):
            yield f"{_name(cell)} has an unusable link"


def _stand_ins(b: Builder, state: State) -> Iterator[str]:
    for cell in state.dirty - {younger for _, younger in state.aliases}:
        yield f"{_name(cell)} is dirty, but stands in for nothing"
    for cell in state.moved - {older for older, _ in state.aliases}:
        yield f"{_name(cell)} has moved, but has no stand-in"


def _overlaps(b: Builder, state: State) -> Iterator[str]:
    for pair in state.may_overlap:
        if len(pair) != 2 or any(cell.window for cell in pair):
            yield f"{' and '.join(map(_name, pair))} are not two owners of memory"
    for objects in state.may_alias:
        if len({each.kind for each in objects} - {list}) > 1:
            yield "objects of different classes may alias"


def _reachable(b: Builder, state: State) -> Iterator[str]:
    def parts(obj: Any) -> list[Any]:
        held = state.objects.get(obj) if isinstance(obj, Object) else None
        return _references(obj.value if isinstance(obj, Maybe) else held)

    for obj in closure(_references(list(state.variables.values())), parts):
        if isinstance(obj, Object) and obj not in state.objects and obj.fetch is None:
            yield f"{obj.name or obj.description} has no contents"
        if isinstance(obj, Array):
            cell, (_, positions) = obj.cell, encode(obj.view.selectors)
            if cell.owner not in state.memory and cell.owner.initial is None:
                yield f"{_name(cell)} has no contents"
            if len(obj.view.selectors) != cell.rank or not all(map(b.sees, positions)):
                yield f"a view of {_name(cell)} does not fit it, or is out of scope"


def _references(tree: Any) -> list[Any]:
    return [each for each in leaves(tree) if isinstance(each, Array | Object | Maybe)]


def _is_flag(b: Builder, flag: Value) -> bool:
    return flag.dtype == BOOL and not flag.rank and b.sees(flag)


def _name(cell: Cell) -> str:
    return cell.name or "an array"
