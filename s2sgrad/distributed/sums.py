"""Runs a function beside each shard, and adds the results in a tree that never changes."""

from __future__ import annotations

import contextlib
import copy
import pickle
import threading
import time
from collections.abc import Iterable
from concurrent.futures import CancelledError
from dataclasses import dataclass
from typing import Any

import numpy as np
from distributed import Future, KilledWorker

from s2sgrad.api.derivation import as_floats
from s2sgrad.api.function import Function
from s2sgrad.core.mapping import tree_map
from s2sgrad.core.trees import map_leaves
from s2sgrad.distributed.placement import Parcel, Placement, opened

MOST_ATTEMPTS = 6  # A shard that kills every worker must not take the whole cluster in turn.
CHECK_EVERY = 0.5  # Seconds between looks at whether the workers are still there.

# What Dask raises where a worker, or what it held, has gone.
_LOSSES = (CancelledError, KilledWorker, OSError)


class Sum:
    """What `sum_over` gives."""

    def __init__(self, function: Function, shards: Iterable[Any], client: Any) -> None:
        if getattr(client, "asynchronous", None) is not False:
            raise TypeError(f"sum_over needs a synchronous distributed.Client, not {client!r}")
        # `with_options` would also change what a derivative is taken by.
        self._function = Function(function._derivation, function._options.changed(wrt=0))
        self._function, self._client = self._function._binding(function._bound), client
        self._placement, self._lock = Placement(shards, client), threading.Lock()
        self._placement.repair(pickle.dumps(self._function))

    def __call__(self, params: Any) -> Any:
        return self._total(None, params)

    def grad(self, params: Any) -> Any:
        return self._total("grad", params)

    def value_and_grad(self, params: Any) -> Any:
        return self._total("value_and_grad", params)

    def hvp(self, params: Any, tangent: Any) -> Any:
        return self._total("hvp", params, tangent)

    def _total(self, derivative: str | None, *arguments: Any) -> Any:
        # Pickled anew, so that the workers see the current globals.
        pickled, placement = pickle.dumps(self._function), self._placement
        with self._lock:
            if pickled != placement.pickled:
                placement.repair(pickled)
            for attempt in range(MOST_ATTEMPTS):
                outcome = self._attempt(derivative, Parcel(arguments))
                if outcome is not None:
                    return _unless_failed(outcome)
                # The scheduler may not have noticed yet.
                time.sleep(CHECK_EVERY * attempt)
                with contextlib.suppress(*_LOSSES):
                    placement.repair(pickled)
        raise RuntimeError(f"a worker was lost in each of {MOST_ATTEMPTS} attempts")

    def _attempt(self, derivative: str | None, arguments: Parcel) -> Parcel | Failed | None:
        """None if a worker has gone."""
        try:
            total = self._submit(derivative, arguments)
            while True:
                try:
                    outcome: Parcel | Failed = total.result(timeout=CHECK_EVERY)
                    return outcome
                except TimeoutError:
                    # A task that is tied to a dead worker would wait for ever.
                    if not self._placement.is_intact():
                        return None
        except _LOSSES:
            return None

    def _submit(self, derivative: str | None, arguments: Parcel) -> Future:
        submit, placement = self._client.submit, self._placement
        # Each task is tied to its worker, or Dask would move shards to balance the load.
        terms = [
            (
                worker,
                submit(
                    _term,
                    placement.functions[worker],
                    Parcel(derivative),
                    arguments,
                    shard,
                    workers=[worker],
                    pure=False,
                ),
            )
            for _, (worker, shard) in sorted(placement.shards.items())
        ]
        while len(terms) > 1:
            pairs = zip(terms[::2], terms[1::2], strict=False)
            sums = [
                (worker, submit(_added, x, y, workers=[worker], pure=False))
                for (worker, x), (_, y) in pairs
            ]
            terms = sums + terms[2 * len(sums) :]
        total: Future = terms[0][1]
        return total


@dataclass
class Failed:
    """The function's own error travels as a result, so that none is taken for a loss."""

    error: Exception


def _term(function: Function, derivative: Parcel, arguments: Parcel, shard: Any) -> Parcel | Failed:
    function = getattr(function, derivative.contents) if derivative.contents else function
    try:
        if not isinstance(rest := opened(shard), tuple | list):
            raise TypeError(f"a shard must be a tuple of arguments, not a {type(rest).__name__}")
        given = *arguments.contents, *rest
        if derivative.contents:
            return Parcel(function(*given))
        # A plain call must not change the shard, or parameters that other terms share.
        program = function._find(given, {})[1].program
        writes = program.uses.written or program.captures.changed_kinds
        value = function(*(copy.deepcopy(given) if writes else given))
        return Parcel(map_leaves(as_floats, value))
    except Exception as error:
        return Failed(error)


def _added(first: Parcel | Failed, second: Parcel | Failed) -> Parcel | Failed:
    if isinstance(first, Failed) or isinstance(second, Failed):
        return first if isinstance(first, Failed) else second
    try:
        return Parcel(tree_map(_add, first.contents, second.contents))
    except ValueError as error:
        return Failed(error)


def _add(x: Any, y: Any) -> Any:
    if np.shape(x) != np.shape(y):
        raise ValueError(f"two shards give results of shapes {np.shape(x)} and {np.shape(y)}")
    return x + y


def _unless_failed(outcome: Parcel | Failed) -> Any:
    if isinstance(outcome, Failed):
        raise outcome.error
    return outcome.contents
