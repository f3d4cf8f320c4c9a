"""Products of matrices, which may be transposed or lie inside larger arrays.

BLAS packs both factors, and has threads of its own that fight with ours. Both pay only for very
large matrices, so the others are multiplied here, tile by tile.
"""

from typing import Any

from s2sgrad.backends.llvm.parallel import prange
from s2sgrad.backends.llvm.pipeline import kernel
from s2sgrad.backends.support.cpu.fortran import blas_product
from s2sgrad.backends.support.cpu.tiles import DEPTH, ROWS, fill_panel, multiply_panel, panel_for

__all__ = ["multiply_matrices", "multiply_matrices_in_parallel"]

SMALLEST_FOR_BLAS = 1024  # BLAS takes a product if all three sizes are at least this.
BAND = 86 * ROWS  # The rows of the left factor that stay in the second cache.
SMALLEST_SHARE = 2**17  # Multiply-adds that are worth a thread.


@kernel()
def multiply_matrices(out: Any, left: Any, right: Any, adds: bool) -> None:
    """`out[:] = left @ right`, or `+=`. The rows of `out` have unit stride."""
    _multiply(out[:], left[:], right[:], adds)


@kernel()
def multiply_matrices_in_parallel(
    out: Any, left: Any, right: Any, adds: bool, threads: int
) -> None:
    _share_out(out[:], left[:], right[:], adds, threads)


@kernel()
def _share_out(out: Any, left: Any, right: Any, adds: bool, threads: int) -> None:
    (rows, columns), depth = out.shape, len(right)
    if min(rows, min(columns, depth)) >= SMALLEST_FOR_BLAS:
        blas_product(out, left, right, adds)
        return
    width = panel_for(out).shape[1]
    tiles, panels = (rows + ROWS - 1) // ROWS, (columns + width - 1) // width
    parts = max(1, min(min(threads, max(tiles, panels)), out.size * depth // SMALLEST_SHARE))
    # Split by rows, each thread fills its own copy of each panel: costly if rows are few.
    by_columns = rows < 64 * parts and (panels % parts == 0 or panels > tiles)
    for part in prange(parts):
        if by_columns:
            start, stop = panels * part // parts * width, panels * (part + 1) // parts * width
            _multiply(out[:, start:stop], left, right[:, start:stop], adds)
        else:
            start, stop = rows * part // parts, rows * (part + 1) // parts
            _multiply(out[start:stop], left[start:stop], right, adds)


@kernel()
def _multiply(out: Any, left: Any, right: Any, adds: bool) -> None:
    panel = panel_for(out)
    width = panel.shape[1]
    for top in range(0, len(out), BAND):
        # An empty product still has zeros to write.
        for k in range(0, max(len(right), 1), DEPTH):
            for j in range(0, out.shape[1], width):
                fill_panel(panel, right[k : k + DEPTH, j : j + width])
                target = out[top : top + BAND, j : j + width]
                multiply_panel(target, left[top : top + BAND, k : k + DEPTH], panel, adds or k > 0)
