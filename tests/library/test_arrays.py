import numpy as np
import pytest
from support.checker import check_value, sample

CALLS = [
    lambda a: (np.zeros(a.shape), np.ones(3, int), np.full(a.shape, a[0]), np.empty_like(a).shape),
    lambda a: (np.zeros_like(a, np.float32), np.ones_like(a[0, 0]), np.full_like(a, 2, shape=3)),
    lambda a: (np.eye(len(a), 3, -1), np.identity(2), np.arange(len(a)), np.arange(9, 2, -len(a))),
    lambda a: (
        np.arange(0.5, len(a), 0.7),
        np.linspace(a[0, 0], 2, 7),
        np.linspace(0, 1, 4, False),
    ),
    lambda a: (
        a.size,
        a.ndim,
        np.size(a, 1),
        a.T,
        a.transpose(1, 0),
        a.reshape(-1, 3),
        a.flatten(),
    ),
    lambda a: (np.array([a[0], a[1]]), np.array([[1, a[0, 0]], [2, 3]]), np.asarray([1, 2])),
    lambda a: (np.square(a), np.fabs(a), np.clip(a, -0.2, 0.4), a.round(2), np.round(100 * a, -1)),
    lambda a: (
        np.radians(a),
        np.degrees(a),
        (9 * a).astype(int),
        np.where(a > 0, a, 0),
        np.sign(a),
    ),
    lambda a: (a.mean(), (a > 0).mean(0), (a > 0).sum(), (a > 0.9).any(), np.all(a > -0.9, axis=1)),
    lambda a: (np.dot(a, a[0]), np.dot(2, a), np.outer(a[0], a[:, 1]), np.linalg.norm(a, axis=0)),
    lambda a: (sum(a[0]), max(a[0]), min(a[1]), any(a[0] > 0), all(a[0] > 0), divmod(a[0, 0], 0.3)),
]


@pytest.mark.parametrize("function", CALLS)
def test_values_and_dtypes_are_numpys(function, target):
    check_value(function, sample(5, 6), target=target)
