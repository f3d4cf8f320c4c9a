"""The intrinsics that kernels are written in. The compiler and the emulator each bind them."""

import math
from collections.abc import Callable
from types import FunctionType
from typing import Any

__all__ = [
    "MOST_WARPS",
    "carray",
    "cuda",
    "device_kernel",
    "float32",
    "float64",
    "inf",
    "int8",
    "int16",
    "int32",
    "int64",
    "libdevice",
    "nan",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
]

WARP, LARGEST_BLOCK = 32, 256
MOST_WARPS = LARGEST_BLOCK // WARP
inf, nan = math.inf, math.nan


class Intrinsic:
    """Numba's `cuda` or `libdevice` module, its `carray`, or one of its types."""

    def __init__(self, name: str) -> None:
        self.name = name


def _intrinsics(names: str) -> list[Any]:
    return [Intrinsic(name) for name in names.split()]


cuda, libdevice, carray, float32, float64 = _intrinsics("cuda libdevice carray float32 float64")
int8, int16, int32, int64 = _intrinsics("int8 int16 int32 int64")
uint8, uint16, uint32, uint64 = _intrinsics("uint8 uint16 uint32 uint64")


class DeviceFunction:
    """Python that only a kernel can call."""

    def __init__(self, function: Any) -> None:
        self.function, self.name = function, function.__name__

    def bound(self, meaning: Callable[[str], Any], prepare: Callable[[Any], Any]) -> FunctionType:
        """A copy with `meaning(name)` for each intrinsic, and `prepare(callee)` for each callee."""
        code, namespace = self.function.__code__, {}
        for name in self.function.__globals__.keys() & code.co_names:
            obj = self.function.__globals__[name]
            if isinstance(obj, Intrinsic):
                obj = meaning(obj.name)
            namespace[name] = prepare(obj) if isinstance(obj, DeviceFunction) else obj
        return FunctionType(code, {"__name__": __name__, **namespace})


def device_function(function: Any) -> Any:
    return DeviceFunction(function)


class Kernel(DeviceFunction):
    def __init__(self, function: Any, types: str, scratch: int, totals: bool) -> None:
        super().__init__(function)
        self.types, self.has_totals = ["int64*", *types.split()], totals
        self.scratch = [each.rstrip("*") for each in self.types[-1 - scratch : -1]]
        self.room = 0  # Elements of each kind of scratch that a thread has been found to need.
        self.loaded: dict[Any, Any] = {}  # By device and number.


def device_kernel(types: str, scratch: int = 0, totals: bool = False) -> Callable[[Any], Kernel]:
    """`types` are those of the parameters after `status`. A star makes one a pointer."""
    return lambda function: Kernel(function, types, scratch, totals)
