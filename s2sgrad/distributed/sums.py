"""Runs a function beside each shard, and adds the results in a tree that never changes."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Iterable
from concurrent.futures import CancelledError
from typing import Any

from distributed import Future, KilledWorker

from s2sgrad.api import pickling
from s2sgrad.api.function import Function
from s2sgrad.distributed import generators
from s2sgrad.distributed.placement import Parcel, Placement
from s2sgrad.distributed.terms import Failed, Term, added, term

MOST_TRIES = 6  # A shard that kills every worker must not take the whole cluster in turn.
CHECK_EVERY = 0.5  # Seconds between looks at whether the workers are still there.

# What Dask raises where a worker, or what it held, has gone.
_LOSSES = (CancelledError, KilledWorker, OSError)


class Sum:
    """The sum over all shards, with its derivatives. `sum_over` returns one."""

    def __init__(self, function: Function, shards: Iterable[Any], client: Any) -> None:
        if getattr(client, "asynchronous", None) is not False:
            raise TypeError(f"sum_over needs a synchronous distributed.Client, not {client!r}")
        # `with_options` would also change what a derivative is taken by.
        self._function = Function(function._derivation, function._options.changed(wrt=0))
        self._function, self._client = self._function._binding(function._bound), client
        self._placement, self._lock = Placement(shards, client), threading.Lock()
        self._placement.repair(pickling.dumps(self._function, {}))
        # Whether shards take turns, as they must if they draw from a generator that all share.
        self._takes_turns = True
        self._has_drawn = False

    def __call__(self, params: Any) -> Any:
        return self._total(None, params).value

    def grad(self, params: Any) -> Any:
        return self._total("grad", params).gradient

    def value_and_grad(self, params: Any) -> Any:
        total = self._total("value_and_grad", params)
        return total.value, total.gradient

    def hvp(self, params: Any, tangent: Any) -> Any:
        return self._total("hvp", params, tangent).gradient

    def _total(self, derivative: str | None, *arguments: Any) -> Term:
        shared = generators.among(arguments)
        # Pickled anew, so that the workers see the current globals.
        pickled = pickling.dumps(self._function, shared)
        with self._lock:
            if pickled != self._placement.pickled:
                self._placement.repair(pickled)
            given, states = (Parcel(derivative), Parcel(arguments)), generators.states_of(shared)
            self._takes_turns &= bool(shared)
            total = self._with_repairs(*given, Parcel(states if self._takes_turns else {}))
            if total.states and not self._takes_turns:
                # Those numbers came from the workers' own copies.
                self._takes_turns = True
                total = self._with_repairs(*given, Parcel(states))
            self._has_drawn |= bool(total.states)
            self._takes_turns = self._has_drawn
            generators.restore(shared, total.states)
        return total

    def _with_repairs(self, *given: Parcel) -> Term:
        pickled = self._placement.pickled
        for failures in range(MOST_TRIES):
            outcome = self._run_once(*given)
            if isinstance(outcome, Failed):
                raise outcome.error
            if outcome is not None:
                return outcome
            # The scheduler may not have noticed yet.
            time.sleep(CHECK_EVERY * failures)
            with contextlib.suppress(*_LOSSES):
                self._placement.repair(pickled)
        raise RuntimeError(f"a worker was lost in each of {MOST_TRIES} attempts")

    def _run_once(self, *given: Parcel) -> Term | Failed | None:
        """Submits the sum and waits for it. Returns None if a worker has gone."""
        try:
            total = self._submit(*given)
            while True:
                try:
                    outcome: Term | Failed = total.result(timeout=CHECK_EVERY)
                    return outcome
                except TimeoutError:
                    # A task that is pinned to a dead worker would wait for ever.
                    if not self._placement.is_intact():
                        return None
        except _LOSSES:
            return None

    def _submit(self, derivative: Parcel, arguments: Parcel, states: Parcel) -> Future:
        submit, placement = self._client.submit, self._placement
        terms: list[tuple[str, Future]] = []
        for _, (worker, shard) in sorted(placement.shards.items()):
            previous = terms[-1][1] if terms and self._takes_turns else None
            given = placement.functions[worker], derivative, arguments, shard, states, previous
            # Each task is pinned to its worker, or Dask would move shards to balance the load.
            terms.append((worker, submit(term, *given, workers=[worker], pure=False)))
        while len(terms) > 1:
            pairs = zip(terms[::2], terms[1::2], strict=False)
            sums = [
                (worker, submit(added, x, y, workers=[worker], pure=False))
                for (worker, x), (_, y) in pairs
            ]
            terms = sums + terms[2 * len(sums) :]
        total: Future = terms[0][1]
        return total
