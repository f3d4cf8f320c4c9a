"""Recognises and converts GPU arrays: CuPy's, PyTorch's, JAX's and Numba's."""

import math
from importlib import import_module
from typing import Any

import numpy as np

from s2sgrad.core.errors import UnsupportedError

CUDA, CUDA_MANAGED = 2, 13  # DLPack's kinds of device.


def is_on_device(obj: Any) -> bool:
    return not isinstance(obj, np.ndarray) and place_of(obj)[0] in (CUDA, CUDA_MANAGED)


def place_of(obj: Any) -> tuple[int, int]:
    """Returns DLPack's device type and number. Numba's arrays have only the older protocol."""
    if hasattr(type(obj), "__dlpack_device__"):
        place: tuple[int, int] = obj.__dlpack_device__()
        return place
    if hasattr(type(obj), "__cuda_array_interface__"):
        return place_of(import_module("cupy").asarray(obj))
    return 0, 0


class DeviceArray:
    """Describes a GPU array for dispatch. `dtype` is the one wanted, and may need a conversion.

    `library` is the package whose arrays the caller gets back. It is "numpy" for a residual of a
    call whose arguments were on the host.
    """

    def __init__(self, original: Any, dtype: Any = None, library: str = "") -> None:
        self.original, self.number = original, int(place_of(original)[1])
        self.library = library or type(original).__module__.partition(".")[0]
        self.dtype = dtype_of(original) if dtype is None else np.dtype(dtype)
        self.shape = tuple(map(int, original.shape))
        self.ndim, self.size = len(self.shape), math.prod(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        """Copies the array to the host, for the calls that run in Python."""
        original = self.original
        if hasattr(original, "detach"):
            original = untracked(original).cpu()
        elif hasattr(original, "copy_to_host"):
            original = original.copy_to_host()
        array = np.asarray(original.get() if hasattr(original, "get") else original, self.dtype)
        return np.asarray(array, dtype)

    def astype(self, dtype: Any, copy: bool = False) -> "DeviceArray":
        return DeviceArray(self.original, dtype, self.library)

    @property
    def real(self) -> Any:
        return described(self.original.real)

    @property
    def imag(self) -> Any:
        return described(self.original.imag)


def dtype_of(array: Any) -> np.dtype[Any]:
    name = str(array.dtype).removeprefix("torch.")
    if name not in np.sctypeDict or np.dtype(name).kind not in "biufc":
        raise UnsupportedError(
            f"values of dtype {name} are not supported",
            "Use float64, float32, integers or booleans.",
        )
    return np.dtype(name)


def untracked(array: Any) -> Any:
    """PyTorch exports no tensor that it is tracking, and drops a sign that it has yet to apply."""
    return array.detach().resolve_conj().resolve_neg() if hasattr(array, "detach") else array


def described(obj: Any) -> Any:
    """Wraps a GPU array in a `DeviceArray`, and returns anything else as it is."""
    return DeviceArray(obj) if is_on_device(obj) else obj


def as_given(obj: Any) -> Any:
    return obj.original if isinstance(obj, DeviceArray) else obj


def on_the_host(obj: Any) -> Any:
    return np.asarray(obj) if isinstance(obj, DeviceArray) else obj


def exported(array: Any, library: str) -> Any:
    """Converts a CuPy array to that library's own, sharing its memory."""
    if library == "torch":
        return import_module("torch").from_dlpack(array)
    if library.startswith("numba"):
        return import_module(f"{library}.cuda").as_cuda_array(array)
    if library in ("jax", "jaxlib"):
        return import_module("jax.dlpack").from_dlpack(array)
    return array
