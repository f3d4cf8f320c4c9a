"""Complex matrices as real ones of twice the size: `x + iy` is the block `[[x, -y], [y, x]]`.

Sums, products, inverses and adjoints carry over. Singular values, and the eigenvalues of a
Hermitian matrix, each appear twice.
"""

from typing import Any

import numpy as np

from s2sgrad.library.intrinsics import complex_from


def split_rows(z: Any) -> Any:
    """Each row as its real part and then its imaginary part: what an embedded matrix acts on."""
    parts = np.empty((*z.shape[:-2], 2 * z.shape[-2], z.shape[-1]))
    parts[..., ::2, :], parts[..., 1::2, :] = z.real, z.imag
    return parts


def joined_rows(parts: Any) -> Any:
    return complex_from(parts[..., ::2, :], parts[..., 1::2, :])


def embedded(z: Any) -> Any:
    blocks = np.empty((*z.shape[:-2], 2 * z.shape[-2], 2 * z.shape[-1]))
    blocks[..., ::2], blocks[..., 1::2] = split_rows(z), split_rows(complex_from(-z.imag, z.real))
    return blocks


def extracted(blocks: Any) -> Any:
    return joined_rows(blocks[..., ::2])


def embedded_bands(z: Any) -> Any:
    """The embedding of a matrix stored by bands. On each side, `k` bands become `2 k + 1`."""
    bands = np.zeros((*z.shape[:-2], 2 * z.shape[-2] + 1, 2 * z.shape[-1]))
    bands[..., 1::2, ::2] = bands[..., 1::2, 1::2] = z.real
    bands[..., 2::2, ::2], bands[..., :-1:2, 1::2] = z.imag, -z.imag
    return bands
