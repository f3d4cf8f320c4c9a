"""What lowering knows of the calls that it compiles for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from s2sgrad.ir.nodes import Function

SPARE_MEMORY = 2**28


@dataclass(frozen=True)
class Tuning:
    # Whether the work may repay the transformations that lengthen the source.
    is_large: bool = False
    threads: int = 1
    # Arguments whose slices and broadcasts later calls are expected to share. See `sizes`.
    example: Sequence[Any] | None = None
    # Whether the example's short axes are compiled in too. See `short_loops`.
    fixes_lengths: bool = False
    # Whether inner loops that are short in the example go without threads. See `parallelize`.
    spares_threads: bool = False
    # The bytes that a thread may spend on running iterations side by side.
    spare_memory: int = SPARE_MEMORY
    # Whether tapes of known sizes could outgrow the `memory` option.
    checks_budget: bool = False
    # Whether an infinity in a derivative is sure to reach the result. See `reciprocals`.
    may_invert: bool = True
    # Whether a call can run again after a near tie. See `filters`.
    may_filter: bool = False
    # For a callee: whether its results may feed a decision. See `exact_rounding`.
    is_compared: bool = False
    # For tests: use threads, and on a device teams and copies, however little there is to do.
    is_eager: bool = False
    # Arguments of the sizes to plan for.
    typical: Sequence[Any] | None = None
    # Whether the code itself tests its results for NaN and inf.
    checks_finite: bool = False
    # For tests: lowering calls this before each pass that relies on proofs of independence.
    show_loops: Callable[[Function], None] | None = None
