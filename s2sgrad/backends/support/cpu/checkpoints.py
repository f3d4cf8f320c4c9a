"""The schedule of a checkpointed loop."""

from s2sgrad.backends.llvm.pipeline import kernel
from s2sgrad.core import binomial

__all__ = ["passes_to_snapshot"]

passes_to_snapshot = kernel()(binomial.passes_to_snapshot)
