"""Activation functions. None overflows where its result is finite."""

import math
from typing import Any

import numpy as np
from scipy import special

from s2sgrad.library.scipy.special import exponentials
from s2sgrad.nn.checks import as_floats


def relu(x: Any) -> Any:
    """`max(x, 0)`, with slope 0 at 0. NaN stays NaN."""
    y = np.where(np.less_equal(x, 0), 0, x)
    return y if np.ndim(y) else y[()]


def sigmoid(x: Any) -> Any:
    """`1 / (1 + exp(-x))`"""
    return special.expit(x)


def softplus(x: Any) -> Any:
    """`log(1 + exp(x))`"""
    return np.logaddexp(x, 0.0)


def gelu(x: Any) -> Any:
    """`x` times the normal distribution function of `x`: the exact form."""
    weight = 0.5 * special.erfc(np.multiply(-math.sqrt(0.5), x))
    return np.where(weight == 0, 0, x) * weight


def softmax(x: Any, axis: Any = -1) -> Any:
    """`exp(x)`, scaled to sum to 1 along `axis`."""
    return exponentials.softmax(as_floats(x)[0], axis)


def log_softmax(x: Any, axis: Any = -1) -> Any:
    """`log(softmax(x, axis))`"""
    return exponentials.log_normalised(exponentials.less_maximum(as_floats(x)[0], axis), axis)
