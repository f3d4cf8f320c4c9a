"""The loop that runs a call again when its code turns out not to fit.

Code is compiled for the likely case, and raises a `Retry` in any other. Each retry takes a costlier
plan or a costlier translation, so the loop ends.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from s2sgrad.core.errors import (
    NearTieError,
    NotFiniteError,
    OtherLengthsError,
    OtherSizesError,
    OutgrownError,
    Retry,
    TapeTooLargeError,
)

T = TypeVar("T")


@dataclass
class Plan:
    """How the next run of one call is to differ from the likely case."""

    snapshots: int = 0  # The levels of loops that are checkpointed.
    is_exact: bool = False  # Sums that are compared keep Python's order.
    is_guarded: bool = False  # Products give 0 for zero times infinity.
    for_all_lengths: bool = False  # Lowering compiles in the length of no short axis.
    is_grown: bool = False  # Every inner loop that could use threads is ready to.
    for_all_sizes: bool = False  # Lowering takes no slice or broadcast for granted.


def with_retries(run: Callable[[Plan], T], retranslate: Callable[[Retry], None] | None = None) -> T:
    """`retranslate` answers the signals that no plan can. Without it, they reach the caller."""
    plan = Plan()
    while True:
        try:
            return run(plan)
        except Retry as signal:
            if isinstance(signal, TapeTooLargeError) and retranslate is not None:
                plan.snapshots += 1
            elif isinstance(signal, NearTieError) and not plan.is_exact:
                plan.is_exact = True
            elif isinstance(signal, NotFiniteError) and not plan.is_guarded:
                plan.is_guarded = True
            elif isinstance(signal, OtherLengthsError) and not plan.for_all_lengths:
                plan.for_all_lengths = True
            elif isinstance(signal, OutgrownError) and not plan.is_grown:
                plan.is_grown = True
            elif isinstance(signal, OtherSizesError) and not plan.for_all_sizes:
                plan.for_all_sizes = True
            elif retranslate is None:
                raise
            else:
                retranslate(signal)
                plan = Plan(plan.snapshots)
