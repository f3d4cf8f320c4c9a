"""`into`"""

import tracemalloc

import numpy as np
import pytest
from support.checker import assert_close, sample

import s2sgrad as sg


def loss(p, x):
    hidden = np.tanh(p["w"] @ x + p["b"])
    return np.cumsum(hidden)[-1] ** 2


def test_a_tree_of_buffers(target):
    f, x = sg.differentiate(loss, target=target), sample(7)
    buffer = {"w": np.zeros((6, 7)), "b": 0.0}
    for seed in range(4):
        p = {"w": sample(6, 7, seed=seed), "b": 0.5}
        value, gradient = f.value_and_grad.into(buffer, p, x)
        assert gradient["w"] is buffer["w"]
        assert_close((value, gradient), f.value_and_grad(p, x), 0)


def chain(x):
    return np.sum(np.cumsum(np.sin(x)) ** 2)


@pytest.mark.parametrize("size", [600, 50_000])
def test_nothing_is_allocated_in_steady_state(size):
    gradient, x, buffer = sg.differentiate(chain, target="cpu").grad, sample(size), np.zeros(size)
    for _ in range(4):
        gradient.into(buffer, x)
    tracemalloc.start()
    try:
        result = gradient.into(buffer, x)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert result is buffer
    assert peak < 256  # The tuples that hold the arguments and the result.
    assert_close(buffer, gradient(x), 0)


def test_odd_buffers_work_and_wrong_ones_are_left_alone():
    gradient, x = sg.grad(chain), sample(8)
    wanted, frozen = gradient(x), np.zeros(8)
    frozen.flags.writeable = False
    for buffer in (np.zeros(8), np.zeros(8), np.zeros(8), np.zeros(16)[::2]):
        assert_close(gradient.into(buffer, x), wanted, 0)
    for buffer, complaint in [
        (np.zeros(9), r"shape \(9,\), but the gradient is float64 with shape \(8,\)"),
        (np.zeros(8, np.float32), "buffer is float32"),
        (frozen, "read-only"),
    ]:
        gradient.into(np.zeros(8), x)
        with pytest.raises(ValueError, match=complaint):
            gradient.into(buffer, x)
        assert not buffer.any()
    with pytest.raises(TypeError, match="must be an array"):
        gradient.into([0.0] * 8, x)
    with pytest.raises(TypeError, match="is for grad and value_and_grad"):
        sg.jacobian(chain).into(np.zeros(8), x)
    assert_close(gradient.into(x, x), wanted, 0)
