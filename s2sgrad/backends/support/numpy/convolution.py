"""Convolution and its transposes, as one matrix product for each tap of the kernel."""

from typing import Any

import numpy as np

from s2sgrad.backends.support.numpy.basics import Array, scale_matmul

__all__ = ["convolution_inputs", "convolution_kernel", "convolution_outputs"]


def _product(left: Array, right: Array, guarded: bool) -> Any:
    return scale_matmul(left, right) if guarded else left @ right


def _rows(stack: Array) -> Array:
    return stack.reshape(len(stack) * stack.shape[1], stack.shape[2])


def convolution_outputs(
    inputs: Array,
    kernel: Array,
    corners: Array,
    offsets: Array,
    places: int,
    threads: int,
    guarded: bool = False,
) -> Array:
    outputs = np.zeros((len(inputs), len(corners), kernel.shape[2]), inputs.dtype)
    for tap, offset in zip(kernel, offsets, strict=True):
        term = _product(_rows(inputs[:, corners + offset]), tap, guarded)
        outputs += term.reshape(outputs.shape)
    return outputs


def convolution_inputs(
    kernel: Array,
    outputs: Array,
    corners: Array,
    offsets: Array,
    places: int,
    threads: int,
    guarded: bool = False,
) -> Array:
    inputs = np.zeros((len(outputs), places, kernel.shape[1]), outputs.dtype)
    for tap, offset in zip(kernel, offsets, strict=True):
        term = _product(_rows(outputs), tap.T, guarded)
        inputs[:, corners + offset] += term.reshape(*outputs.shape[:2], len(tap))
    return inputs


def convolution_kernel(
    inputs: Array,
    outputs: Array,
    corners: Array,
    offsets: Array,
    places: int,
    threads: int,
    guarded: bool = False,
) -> Array:
    kernel = np.empty((len(offsets), inputs.shape[2], outputs.shape[2]), inputs.dtype)
    for t, offset in enumerate(offsets):
        kernel[t] = _product(_rows(inputs[:, corners + offset]).T, _rows(outputs), guarded)
    return kernel
