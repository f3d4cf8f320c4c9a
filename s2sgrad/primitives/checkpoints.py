"""What the schedule of a checkpointed loop is made of."""

from s2sgrad.core import binomial
from s2sgrad.primitives.elementwise import Elementwise


class _Schedule(Elementwise):
    def never_raises(self, op: object) -> bool:
        return False


passes_to_snapshot = _Schedule(
    "passes_to_snapshot", binomial.passes_to_snapshot, "passes_to_snapshot({0}, {1})", cost=20.0
)
