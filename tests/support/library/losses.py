"""A scalar loss for any row of the table."""

import numpy as np

import s2sgrad as sg


def checksum(result):
    if isinstance(result, (tuple, list)):
        total = 0.0
        for part in result:
            total = 0.7 * total + checksum(part)
        return total
    if np.iscomplexobj(result):
        return checksum((np.real(result), np.imag(result)))
    values = np.ravel(result) * 1.0
    angles = np.where(np.isfinite(values), values, 0.0) + 0.37 * np.arange(1, len(values) + 1)
    return np.sum(np.sin(angles))


def loss_of(row, target):
    call = row.call

    def loss(*arguments):
        return checksum(call(*arguments))

    return loss, sg.differentiate(loss, wrt=tuple(range(len(row.shapes))), target=target)
