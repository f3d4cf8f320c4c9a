"""SciPy's private helpers, through public functions that call them."""

import numpy as np
from scipy import constants, signal, stats
from scipy.spatial import distance

from s2sgrad.library import registry
from s2sgrad.library.scipy import plumbing
from support.library.rows import row


def through_helpers(x, y):
    temperature = constants.convert_temperature(x, "Celsius", "Fahrenheit")
    selected = stats.triang.cdf(x, y[0]), stats.truncpareto.logpdf(1 + x, y, 3.0)
    window = signal.windows.general_cosine(7, y)
    return temperature, *selected, window, distance.cosine(x, np.exp(y)), stats.zscore(x)


_HELPERS = [
    x for x, ours in registry.IMPLEMENTATIONS.items() if ours.__module__ == plumbing.__name__
]

ROWS = [row(tuple(_HELPERS), "5", "5", call=through_helpers, low=0.1, high=0.9)]
