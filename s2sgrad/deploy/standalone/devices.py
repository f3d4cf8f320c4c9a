"""Calls on a GPU."""

from collections.abc import Callable
from typing import Any

from s2sgrad.backends.cuda.gpu import real_device
from s2sgrad.core.device_arrays import DeviceArray, described
from s2sgrad.deploy.standalone import arguments
from s2sgrad.runtime.transfers import Transfer


def current_device() -> Any:
    return real_device()


def _compiler() -> str:
    return "the digest of this file"


def rewinder() -> Callable[[], None]:
    return lambda: None


def array(given: Any, name: str, dtype: Any, rank: int, converts: str = "") -> Any:
    if not isinstance(given := described(given), DeviceArray):
        return arguments.array(given, name, dtype, rank, converts)
    arguments.check_array(given, name, dtype, rank, converts)
    return given.astype(dtype)


def are_on_the_host(*given: Any) -> bool:
    return not any(isinstance(described(each), DeviceArray) for each in given)


def overlap(written: Any, other: Any) -> bool:
    transfer = Transfer([described(written), described(other)])
    with transfer.device.selected(transfer.number):
        return arguments.overlap(*map(transfer.layout, transfer.given))


def interpret(function: Any, *given: Any) -> Any:
    """Calls a host function. Arrays come back where the arguments lay, and numbers on the host."""
    transfer = Transfer(list(map(described, given)))
    with transfer.device.selected(transfer.number):
        passed = [transfer.one(x, getattr(x, "dtype", None)) for x in transfer.given]
        returned = arguments.interpret(function, *passed)
        outputs = list(returned) if type(returned) is tuple else [returned]
        arrays = [k for k, each in enumerate(outputs) if getattr(each, "ndim", 0)]
        delivered = transfer.delivered([outputs[k] for k in arrays], range(len(arrays)))
    for k, each in zip(arrays, delivered, strict=True):
        outputs[k] = each
    return tuple(outputs) if type(returned) is tuple else outputs[0]
