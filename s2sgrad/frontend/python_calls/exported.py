"""A call that Python is to make, with its function and arguments exported."""

from functools import cached_property
from typing import Any

from s2sgrad.core.records import Held
from s2sgrad.core.trees import map_leaves, nodes
from s2sgrad.frontend.boundary.outputs import Exporter
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.restarts import Site
from s2sgrad.signature.placeholders import Foreign


class ExportedCall:
    """`template` is (function, arguments, keywords), with an `Output` for each of `values`."""

    def __init__(self, cx: Context, function: Any, /, *arguments: Any, **keywords: Any) -> None:
        cx.outlines.forbid()
        cx.captures.is_portable = False
        self.cx, self.function, self.arguments, self.keywords = cx, function, arguments, keywords
        export = Exporter(cx)
        self.template, self.values = export((function, arguments, keywords)), export.values
        self.decode, self.site = export.routine(self.template), call_site(cx, function)
        # The classes of the objects in it that earlier calls returned.
        self.held = [each.kind for each in nodes(self.template) if isinstance(each, Held)]

    @cached_property
    def example(self) -> Any:
        """The template, with the real objects of the call that is being compiled for."""
        call = self.cx.settings.call
        return map_leaves(lambda x: x.fetch(call) if isinstance(x, Foreign) else x, self.template)


def call_site(cx: Context, function: Any) -> Site:
    node = cx.frame.latest_call if cx.frames else None
    return cx.site((getattr(node, "end_col_offset", None), label_of(function)))


def label_of(function: Any) -> str:
    name = function.name if isinstance(function, Foreign) else getattr(function, "__name__", None)
    return str(name or "function")
