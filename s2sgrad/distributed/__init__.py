"""Sums over data that lies on the workers of a Dask cluster."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from s2sgrad.api.function import as_function
from s2sgrad.core.packages import required

if TYPE_CHECKING:
    from s2sgrad.distributed.sums import Sum

__all__ = ["sum_over"]


def sum_over(f: Callable[..., Any], shards: Iterable[Any], client: Any) -> "Sum":
    """The sum of `f(params, *shard)` over the shards, with its derivatives by `params`.

    A shard is a tuple, which is sent to a worker once, or a future or delayed value of one.
    """
    required("distributed", "dask")
    from s2sgrad.distributed.sums import Sum

    return Sum(as_function(f), shards, client)
