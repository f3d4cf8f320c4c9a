"""Restarts a translation with a more precise alias model, trying the cheapest first."""

from s2sgrad.frontend.context import Context


def track_aliases_more_closely(cx: Context) -> None:
    """Restarts after a use of an invalidated array. It returns only if no other model is left."""
    cx.strategy.exact_views.require(x for cell, x in cx.copies.views.items() if cell.is_written)
    cx.copies.keep_in_memory(cx.strategy)
    cx.specializer.fix_list_lengths()
    cx.strategy.needs_links.require()
    if cx.captures.watched:
        cx.strategy.taps_in_place.require()
