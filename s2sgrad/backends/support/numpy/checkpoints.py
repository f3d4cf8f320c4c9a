"""The schedule of a checkpointed loop."""

from s2sgrad.core.binomial import passes_to_snapshot

__all__ = ["passes_to_snapshot"]
