"""Convolution and its transposes, as products with the matrix of all windows.

That matrix is never formed: its element `(i, k)` is `inputs.flat[rows[i] + columns[k]]`.
"""

from typing import Any

import numpy as np

from s2sgrad.backends.llvm.parallel import prange
from s2sgrad.backends.llvm.pipeline import kernel as compiled
from s2sgrad.backends.llvm.ranges import vrange
from s2sgrad.backends.support.cpu.basics import scale, threads_for
from s2sgrad.backends.support.cpu.products import BAND, SMALLEST_SHARE, multiply_matrices
from s2sgrad.backends.support.cpu.tiles import DEPTH, fill_panel, multiply_windows, panel_for

__all__ = ["convolution_inputs", "convolution_kernel", "convolution_outputs"]

WINDOWS_AT_ONCE = 2**16  # The elements of that matrix's cotangent that are held in the cache.
INPUTS, KERNEL, OUTPUTS = range(3)


@compiled()
def convolution_outputs(
    inputs: Any, kernel: Any, corners: Any, offsets: Any, places: int, threads: int, guarded: bool
) -> Any:
    rows, columns = _positions(inputs, corners, offsets)
    outputs = np.empty((len(inputs), len(corners), kernel.shape[2]), inputs.dtype)
    x, w, y = _as_matrices(inputs, kernel, outputs)
    parts = threads_for(threads, y.size * len(w) / SMALLEST_SHARE)
    for part in prange(parts):
        start, stop = len(y) * part // parts, len(y) * (part + 1) // parts
        _multiply(y[start:stop], x, rows[start:stop], columns, w[:])
    if guarded:
        _guard(OUTPUTS, y.reshape((y.size,)), x, w, y, rows, columns)
    return outputs


@compiled()
def convolution_kernel(
    inputs: Any, outputs: Any, corners: Any, offsets: Any, places: int, threads: int, guarded: bool
) -> Any:
    rows, columns = _positions(inputs, corners, offsets)
    kernel = np.zeros((len(offsets), inputs.shape[2], outputs.shape[2]), inputs.dtype)
    x, w, y = _as_matrices(inputs, kernel, outputs)
    parts = threads_for(threads, y.size * len(w) / SMALLEST_SHARE)
    shares = np.empty((parts, len(w), w.shape[1]), w.dtype)
    for part in prange(parts):
        start, stop = len(y) * part // parts, len(y) * (part + 1) // parts
        _multiply(shares[part][:], x, columns, rows[start:stop], y[start:stop])
    for part in range(parts):
        for k in range(len(w)):
            for o in vrange(w.shape[1]):
                w[k, o] += shares[part, k, o]
    if guarded:
        _guard(KERNEL, w.reshape((w.size,)), x, w, y, rows, columns)
    return kernel


@compiled()
def convolution_inputs(
    kernel: Any, outputs: Any, corners: Any, offsets: Any, places: int, threads: int, guarded: bool
) -> Any:
    (batch, windows, _), channels = outputs.shape, kernel.shape[1]
    inputs = np.empty((batch, places, channels), outputs.dtype)
    rows, columns = _positions(inputs, corners, offsets)
    x, w, y = _as_matrices(inputs, kernel, outputs)
    # Windows overlap, so a thread takes whole examples.
    parts = threads_for(min(threads, batch), y.size * len(w) / SMALLEST_SHARE)
    height = WINDOWS_AT_ONCE // (len(w) + 1) + 1
    blocks = np.empty((parts, height, len(w)), w.dtype)
    for part in prange(parts):
        first, last = batch * part // parts, batch * (part + 1) // parts
        block, cleared = blocks[part], first * places * channels
        for top in range(first * windows, last * windows, height):
            count = min(height, last * windows - top)
            multiply_matrices(block[:count], y[top : top + count], w.T, False)
            reach = rows[top + count - 1] + (offsets[len(offsets) - 1] + 1) * channels
            cleared = _clear(x, cleared, reach)
            for i in range(count):
                for t in range(len(offsets)):
                    start = rows[top + i] + offsets[t] * channels
                    for c in vrange(channels):
                        x[start + c] += block[i, t * channels + c]
        _clear(x, cleared, last * places * channels)
    if guarded:
        _guard(INPUTS, x, x, w, y, rows, columns)
    return inputs


@compiled()
def _positions(inputs: Any, corners: Any, offsets: Any) -> Any:
    batch, places, channels = inputs.shape
    rows = np.empty(batch * len(corners), np.int64)
    columns = np.empty(len(offsets) * channels, np.int64)
    for n in range(batch):
        for p in vrange(len(corners)):
            rows[n * len(corners) + p] = (n * places + corners[p]) * channels
    for k in range(len(columns)):
        columns[k] = offsets[k // channels] * channels + k % channels
    return rows, columns


@compiled()
def _as_matrices(inputs: Any, kernel: Any, outputs: Any) -> Any:
    (taps, channels, filters), (batch, windows, _) = kernel.shape, outputs.shape
    return (
        inputs.reshape((inputs.size,)),
        kernel.reshape((taps * channels, filters)),
        outputs.reshape((batch * windows, filters)),
    )


@compiled()
def _clear(x: Any, start: int, stop: int) -> int:
    """Zeroes `x[start:stop]`. Called just ahead of the sums, it leaves that in the cache."""
    for i in vrange(start, stop):
        x[i] = 0
    return stop


@compiled()
def _multiply(out: Any, x: Any, rows: Any, columns: Any, right: Any) -> None:
    panel = panel_for(out)
    width = panel.shape[1]
    for top in range(0, len(out), BAND):
        for k in range(0, max(len(right), 1), DEPTH):
            for j in range(0, out.shape[1], width):
                fill_panel(panel, right[k : k + DEPTH, j : j + width])
                target = out[top : top + BAND, j : j + width]
                multiply_windows(target, x, rows[top:], columns[k : k + DEPTH], panel, k > 0)


@compiled()
def _guard(factor: int, result: Any, x: Any, w: Any, y: Any, rows: Any, columns: Any) -> None:
    """If the result holds a NaN, form it again with zero times anything as zero."""
    nans = 0
    for i in vrange(len(result)):
        nans += result[i] != result[i]
    if nans == 0:
        return
    _clear(result, 0, len(result))
    for i in range(len(y)):
        for k in range(len(w)):
            at = rows[i] + columns[k]
            for o in range(w.shape[1]):
                if factor == INPUTS:
                    x[at] += scale(w[k, o], y[i, o])
                elif factor == KERNEL:
                    w[k, o] += scale(x[at], y[i, o])
                else:
                    y[i, o] += scale(x[at], w[k, o])
