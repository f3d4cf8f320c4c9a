import numpy as np
from scipy import sparse

from support.library.rows import row

# Out of order, with an element stored twice and an empty row.
INDICES, INDPTR = np.array([2, 0, 0, 1, 3, 2], np.int32), np.array([0, 3, 3, 6], np.int32)


def products(data, x, block):
    a = sparse.csr_matrix((data, INDICES, INDPTR), shape=(3, 4))
    return (block.T @ a.transpose()) * (a @ x), a.T.dot(a * block)


def multiple(data, factor):
    a = -(factor * sparse.csc_array((data, INDICES, INDPTR), shape=(4, 3)) / 3)
    return (a @ np.eye(3)) * a.nnz * sparse.issparse(a)


def assembled(data, x):
    places = np.arange(len(data)) % 2, np.arange(len(data)) % 4
    by_rows = sparse.csr_array((data, places), shape=(3, 4))
    return by_rows @ x + sparse.csc_matrix((data, places), shape=(3, 4)) @ (1j * x)


ROWS = [
    row(sparse.csr_matrix, "6", "4", "45", call=products, compiled=True),
    row((sparse.csc_array, sparse.issparse), "6", "", call=multiple),
    row((sparse.csr_array, sparse.csc_matrix), "7", "4", call=assembled),
]
