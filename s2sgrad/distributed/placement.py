"""Keeps each shard, and a copy of the function, on a worker that is alive."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import dask
from distributed import Future, wait

from s2sgrad.api.pickling import with_generators

PATIENCE = 60  # Seconds to wait for a cluster that has no worker.


@dataclass
class Parcel:
    """Hides its contents from Dask, which searches tuples, lists and dicts for tasks and keys."""

    contents: Any


def opened(obj: Any) -> Any:
    return obj.contents if isinstance(obj, Parcel) else obj


class Placement:
    def __init__(self, shards: Iterable[Any], client: Any) -> None:
        self.client = client
        # What a lost shard is made from again: its data, or a future that Dask recomputes.
        self._origins = [self._origin(k, each) for k, each in enumerate(shards)]
        if not self._origins:
            raise ValueError("sum_over needs at least one shard")
        self.shards: dict[int, tuple[str, Future]] = {}  # Each with its worker.
        self.functions: dict[str, Future] = {}
        self.pickled: tuple[bytes, ...] = ()  # The pickles that `functions` were loaded from.

    def _origin(self, position: int, shard: Any) -> Parcel | Future:
        if _is_remote(shard):
            return self._future(shard)
        if not isinstance(shard, tuple | list):
            raise TypeError(
                f"shard {position} is a {type(shard).__name__}: give a tuple of the arguments "
                "that follow the parameters, such as (x, y) or (x,)"
            )
        if not any(map(_is_remote, shard)):
            return Parcel(tuple(shard))
        parts = [self._future(x) if _is_remote(x) else Parcel(x) for x in shard]
        joined: Future = self.client.submit(_as_tuple, *parts)
        return joined

    def _future(self, obj: Any) -> Future:
        return obj if isinstance(obj, Future) else self.client.compute(obj)

    def is_intact(self) -> bool:
        is_whole = len(self.shards) == len(self._origins)
        is_whole = is_whole and all(
            future.status == "finished" for _, future in self.shards.values()
        )
        return is_whole and self.functions.keys() <= self.client.nthreads().keys()

    def repair(self, pickled: tuple[bytes, ...]) -> None:
        """Sends whatever is missing, and the function to all if its pickle has changed."""
        self.client.wait_for_workers(1, timeout=PATIENCE)
        alive = sorted(self.client.nthreads())
        self.shards = {
            k: x for k, x in self.shards.items() if x[0] in alive and x[1].status == "finished"
        }
        load = Counter(dict.fromkeys(alive, 0))
        load.update(worker for worker, _ in self.shards.values())
        for position, origin in enumerate(self._origins):
            if position not in self.shards:
                self.shards[position] = self._placed(
                    position, origin, min(alive, key=load.__getitem__)
                )
                load[self.shards[position][0]] += 1
        kept = self.functions if pickled == self.pickled else {}
        self.functions = {
            worker: kept.get(worker)
            or self.client.submit(with_generators, *pickled, workers=[worker], pure=False)
            for worker in {worker for worker, _ in self.shards.values()}
        }
        self.pickled = pickled

    def _placed(self, position: int, origin: Parcel | Future, idlest: str) -> tuple[str, Future]:
        if isinstance(origin, Parcel):
            return idlest, self.client.scatter(origin, workers=[idlest], hash=False)
        if origin.status != "cancelled":
            wait(origin)
        if origin.status == "error":
            origin.result()
        holders = self.client.who_has([origin]).get(origin.key)
        if not holders:
            raise LookupError(
                f"shard {position} was lost with its worker, and Dask cannot recompute it. "
                "Pass its data, or the task that loads it, and not a scattered future."
            )
        return min(holders), origin


def _is_remote(obj: Any) -> bool:
    return isinstance(obj, Future) or bool(dask.is_dask_collection(obj))


def _as_tuple(*parts: Any) -> tuple[Any, ...]:
    return tuple(map(opened, parts))
