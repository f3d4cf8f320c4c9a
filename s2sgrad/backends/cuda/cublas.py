"""Matrix products, by direct calls to cuBLAS. CuPy refuses its own while a graph is captured."""

import ctypes
import threading
from importlib import import_module
from typing import Any

from s2sgrad.core.errors import DeviceError

# NVIDIA recommends this size for its largest cards. With none, a graph would allocate as it runs.
WORKSPACE_BYTES = 2**25


class Cublas:
    """A handle on the current GPU."""

    def __init__(self, cupy: Any) -> None:
        pathfinder = import_module("cuda.pathfinder")
        try:
            path = pathfinder.load_nvidia_dynamic_lib("cublas").abs_path
        except pathfinder.DynamicLibNotFoundError as error:
            raise DeviceError("cuBLAS is missing: pip install 's2sgrad[cuda]'") from error
        self.cupy, self.library, self.handle = cupy, ctypes.CDLL(path), ctypes.c_void_p()
        self.call("cublasCreate_v2", ctypes.byref(self.handle))
        self.lock = threading.Lock()

    def call(self, name: str, *arguments: Any) -> None:
        if status := getattr(self.library, name)(*arguments):
            raise DeviceError(f"{name} failed with status {status}")

    def new_workspace(self) -> Any:
        return self.cupy.empty(WORKSPACE_BYTES, "uint8")

    def gemm(self, result: Any, left: Any, right: Any, adds: bool, workspace: Any) -> None:
        """Each matrix has a `blas_layout`. cuBLAS is column-major, so it gets the transposes."""
        if blas_layout(result)[0]:
            result, left, right = result.T, right.T, left.T
        is_single = result.dtype.itemsize == 4
        number = ctypes.c_float if is_single else ctypes.c_double
        (flips_a, flips_b, _), leading = zip(*map(blas_layout, (right, left, result)), strict=True)
        a, b, c, room = (ctypes.c_void_p(x.data.ptr) for x in (right, left, result, workspace))
        sizes = result.shape[1], result.shape[0], left.shape[1], *leading
        m, n, k, lda, ldb, ldc = map(ctypes.c_int64, sizes)
        alpha, beta = ctypes.byref(number(1)), ctypes.byref(number(adds))
        stream = ctypes.c_void_p(self.cupy.cuda.get_current_stream().ptr)
        with self.lock:
            self.call("cublasSetStream_v2", self.handle, stream)
            self.call("cublasSetWorkspace_v2", self.handle, room, ctypes.c_size_t(WORKSPACE_BYTES))
            name = f"cublas{'S' if is_single else 'D'}gemm_v2_64"
            self.call(
                name, self.handle, flips_a, flips_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc
            )


def blas_layout(matrix: Any) -> tuple[int, int]:
    """Whether the matrix is column-major, and its leading dimension: 0 if BLAS cannot take it."""
    steps = [each // matrix.dtype.itemsize for each in matrix.strides]
    for major, minor in ((0, 1), (1, 0)):
        length = matrix.shape[minor]
        leading = steps[major] if matrix.shape[major] > 1 else length
        if (steps[minor] == 1 or length == 1) and leading >= length:
            return major, leading
    return 0, 0
