"""Products of arrays."""

import numpy as np

from support.library.rows import row

RECENT = (np.matvec, np.vecmat) if hasattr(np, "matvec") else ()


def vector_products(a, v):
    products = np.vecdot(a, v), np.linalg.vecdot(a, a, axis=0), np.vdot(a, a)
    return (*products, np.vecmat(np.matvec(a, v), a)) if RECENT else products


ROWS = [
    row(
        (np.matmul, np.linalg.matmul),
        "kmn",
        "knm",
        call=lambda a, b: np.linalg.matmul(np.matmul(a, b).mT, a),
        compiled=True,
    ),
    row((np.dot, np.inner), "2mn", "3nk", call=lambda a, b: (np.dot(a, b), np.inner(a, a))),
    row(
        (np.vecdot, np.linalg.vecdot, np.vdot, *RECENT),
        "mn",
        "n",
        call=vector_products,
    ),
    row(
        (np.outer, np.linalg.outer, np.kron),
        "m2",
        "n",
        call=lambda a, v: (np.outer(a, v), np.kron(a, np.linalg.outer(v, v[:2]))),
    ),
    row(
        (np.tensordot, np.linalg.tensordot),
        "mnk",
        "k2m",
        call=lambda a, b: (np.tensordot(a, b, ([2, 0], [0, 2])), np.linalg.tensordot(a, b, axes=1)),
    ),
    row(
        (np.cross, np.linalg.cross),
        "m3",
        "m3",
        call=lambda a, b: (np.cross(a.T, b.T, axis=0), np.linalg.cross(a, b * b)),
    ),
    row(
        np.einsum,
        "mnn",
        "mnk",
        call=lambda a, b: (np.einsum("...ii,...ij", a, b), np.einsum("bij,bik,bjk->kb", a, b, b)),
        compiled=True,
    ),
]
