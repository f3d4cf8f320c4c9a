"""The intrinsics that `library.pandas` is written over."""

from typing import Any

from s2sgrad.core.records import Labels
from s2sgrad.frontend.arrays.operands import exposed
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.intrinsics.registry import intrinsic
from s2sgrad.frontend.objects import tables
from s2sgrad.library.pandas import labels

intrinsic(labels.labelled)(tables.labelled)
intrinsic(labels.lifted)(tables.lifted)
intrinsic(labels.exposed)(exposed)
intrinsic(labels.is_table)(lambda cx, obj: tables.is_labelled(obj))


@intrinsic(labels.is_same_index)
def is_same_index(cx: Context, first: Labels, second: Labels) -> Any:
    def compared(a: Any, b: Any) -> bool:
        return tables.labelled(cx, a).index is tables.labelled(cx, b).index

    return cx.in_each_case(compared, first.index, second.index)
