"""With S2SGRAD_CHECK_LOOPS set, tests proofs of independence by logging what loops access."""

import contextlib
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from s2sgrad.backends.routines import Routines
from s2sgrad.backends.source.module import write_module
from s2sgrad.core.journal import Journal
from s2sgrad.ir.calls import calls_in
from s2sgrad.ir.nodes import Function
from s2sgrad.lower.cleanup.annotations import remove_assumptions
from s2sgrad.lower.loops.access_log import LongEnough, with_access_log
from s2sgrad.lower.memory.ownership import insert_copies
from s2sgrad.primitives.python import calls_python
from s2sgrad.runtime.loading import load


def passes_to_check() -> int:
    return int(os.environ.get("S2SGRAD_CHECK_LOOPS") or 0)


def loop_checker(arguments: Sequence[Any]) -> Callable[[Function], None]:
    """Returns the hook `Tuning.show_loops`, which raises `InternalError` for a false proof."""

    def check(function: Function) -> None:
        # The user's calls to Python must not be made twice, and callees are not lowered yet.
        if any(map(calls_python, function.body.ops)) or calls_in(function):
            return
        logged, routines = with_access_log(function, passes_to_check())
        if not routines:
            return
        module = write_module([insert_copies(remove_assumptions(logged))], "numpy", fastmath=False)
        run = load(module.source, module.entries[0])[module.entries[0]]
        pairs = zip(arguments, function.parameters, strict=True)
        given = [np.array(x, p.dtype, order="C") if p.rank else p.dtype.type(x) for x, p in pairs]
        with (
            Routines(routines, {}, {}, Journal()).from_the_start(repeats=False),
            np.errstate(all="ignore"),
            contextlib.suppress(LongEnough, MemoryError, RecursionError),
        ):
            try:
                run(*given)
            except Exception as error:
                # The call itself will raise what a check of the user's does.
                if module.failure(error) is None:
                    raise

    return check
