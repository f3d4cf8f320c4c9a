"""The transformations for large calls, each against the `numpy` target and seen in the source."""

import math

import numpy as np
import pytest
from support.checker import assert_close, sample
from support.emitted import code, gradient_source, loops

import s2sgrad as sg


def agrees(function, *calls, tolerance=1e-11):
    """Gives the source for the first call."""
    ours, reference = (
        sg.differentiate(function, wrt=(0, 1), target=each, threads=2).value_and_grad
        for each in ("cpu", "numpy")
    )
    source = code(ours.source(*calls[0]))
    for arguments in calls:
        assert_close(ours(*arguments), reference(*arguments), tolerance)
    return source


def test_a_chain_and_its_adjoint_are_one_loop():
    source = gradient_source(
        lambda x, y: np.sum(np.exp(x * y) * x - np.tanh(y + x)), sample(9), sample(9)
    )
    assert len(loops(source)) == 1
    assert source.count("np.empty(") == 1


def test_a_softmax_forms_only_rows():
    def entropy(scores, weights):
        e = np.exp(scores - scores.max(axis=1, keepdims=True))
        return np.sum(weights * np.log(e / e.sum(axis=1, keepdims=True)))

    source = agrees(entropy, (sample(300, 70), sample(70)), (sample(5, 9), sample(9)))
    assert source.count("np.empty((") == 1


def test_a_matrix_is_read_once_for_its_product_and_the_adjoint():
    def logistic(w, offset, table):
        return np.logaddexp(0, table @ w + offset).sum()

    source = agrees(logistic, (sample(30), 0.1, sample(2000, 30)))
    assert source.count("prange(") == 1


def gated(w, h, xs):
    size, total = h.shape[-1], 0.0
    for x in xs:
        gates = h @ w + x
        h = np.tanh(gates[..., :size]) * gates[..., size : 2 * size]
        total += np.sum(h**2)
    return total


@pytest.mark.parametrize("batch", [(), (7,), (300,)])
def test_the_gradient_of_a_weight_is_one_product_for_many_steps(batch):
    calls = [
        (sample(40, 80) / 9, sample(*batch, 40), sample(steps, *batch, 80)) for steps in (270, 5)
    ]
    assert "_steps[" in agrees(gated, *calls)


def test_a_state_that_changes_its_size_after_all():
    def trimmed(x, y):
        for _ in range(6):
            x = np.sin(y[:10] * x.sum())
        return x.sum()

    source = agrees(trimmed, *((sample(n), sample(20)) for n in (10, 12, 10)))
    assert "grow(" not in source


def test_slices_and_broadcasts_that_differ_from_the_first_call():
    def trimmed(x, y, k):
        return np.sum(np.sin(x[:k]) * y[:k])

    x, y = sample(2000), sample(1500, seed=1)
    source = agrees(trimmed, (x, y, 1000), (x, y, 7), (y, y, 1700), (x, y, 0))
    assert "min(k, x_len)" not in source
    with pytest.raises(ValueError, match="broadcast"):
        sg.differentiate(trimmed, target="cpu")(x, y, 1700)


def test_a_recurrence_leaves_its_logarithms_to_a_vector_loop():
    def likelihood(returns, decay):
        variance, total = 1.0, 0.0
        for each in returns:
            total += math.log(variance) + each**2 / variance
            variance = 0.1 + decay * variance + 0.1 * each**2
        return total

    source = agrees(likelihood, *((sample(n), 0.8) for n in (1500, 512, 513, 5)))
    assert "math.log" not in source


def test_a_rare_branch_is_tested_in_a_vector_loop():
    def energy(x, reach):
        total = 0.0
        for i in range(len(x)):
            for j in range(i):
                distance = math.sqrt((x[i, 0] - x[j, 0]) ** 2 + (x[i, 1] - x[j, 1]) ** 2) / reach
                if distance < 1:
                    total += (1 - distance) ** 3
        return total

    assert "_strip[k]" in agrees(energy, (sample(520, 2), 0.1), (sample(6, 2), 1.0))


def table_of(reach):
    def alignment(x, y):
        table = np.zeros((len(x) + 1, len(y) + 2))
        for i in range(1, len(x) + 1):
            for j in range(1, len(y) + 1):
                near = math.exp(-table[i - 1, j + reach]) + math.exp(-table[i, j - 1])
                table[i, j] = (x[i - 1] - y[j - 1]) ** 2 - 0.3 * math.log(near)
        return table.sum()

    return alignment


@pytest.mark.parametrize(("reach", "is_skewed"), [(0, True), (1, False)])
def test_a_table_is_filled_by_diagonals_only_where_that_keeps_the_order(reach, is_skewed):
    calls = (sample(1030), sample(7, seed=1)), (sample(33), sample(70, seed=1))
    assert ("diagonal" in agrees(table_of(reach), *calls)) == is_skewed


def test_a_maximum_of_recomputed_elements_keeps_its_gradient():
    def peaks(x, y):
        total = 0.0
        for _ in range(5):
            x = np.sin(x)
            total += np.max(x * y + x) + np.sum((x * y) ** 2)
        return total

    agrees(peaks, (sample(1500), sample(1500, seed=1)))


def test_products_and_threads_inside_recursion():
    def power(a, b, n):
        return a if n == 0 else np.tanh(power(a, b, n - 1) @ b.T)

    agrees(lambda a, b, n: np.sum(power(a, b, n)), (sample(60, 20), sample(20, 20) / 4, 3))


def test_looked_up_rows_are_never_gathered():
    def factorization(users, items, pairs):
        return np.sum(np.sum(users[pairs[0]] * items[pairs[1]], axis=1) ** 2)

    pairs = np.random.default_rng(0).integers(-50, 50, (2, 3000))
    assert "np.empty((" not in agrees(factorization, (sample(50, 9), sample(60, 9), pairs))


def test_a_table_of_time_steps_and_half_powers_vectorise():
    def history(u, rate):
        table = np.zeros((20, len(u)))
        table[0] = u
        for t in range(19):
            for i in range(1, len(u) - 1):
                table[t + 1, i] = table[t, i - 1] + rate * (1 + table[t, i + 1] ** 2) ** -1.5
        return table.sum()

    agrees(history, (sample(1100), 0.1))
    source = sg.differentiate(history, target="cpu", threads=1).source(sample(1100), 0.1)
    assert "in vrange(1, " in source
    assert "math.sqrt(" in source


def test_what_grows_in_a_loop_keeps_growing():
    def listed(x, y):
        items = []
        for each in x.ravel():
            items.append(math.exp(each) * math.cos(each * y))
        return sum(items)

    def appended(x, y):
        products, firsts = np.zeros((x.shape[1], x.shape[1])), np.zeros(1)
        for row in x:
            products += np.outer(row, row)
            firsts = np.append(firsts, y * row[0])
        return products.sum() + firsts.sum() * len(firsts)

    for function in (listed, appended):
        agrees(function, (sample(300, 6), 0.5))


@pytest.mark.parametrize("steps", [9, 60])
def test_a_buffer_of_a_skipped_branch_is_not_used_elsewhere(steps):
    def gated_twice(w, xs):
        h = np.zeros((xs.shape[1], len(w)))
        for x in xs:
            if x[0, 0] > 0:
                h = np.tanh(h @ w + x)
            h = np.tanh(h @ w.T + x)
        return np.sum(h * h)

    agrees(gated_twice, (sample(6, 6), sample(steps, 7, 6)))


@pytest.mark.parametrize("size", [8, 40])
def test_a_product_reads_all_of_an_array_that_a_loop_fills(size):
    def running(xs, w):
        state, total = np.zeros(xs.shape[1:]), 0.0
        for t in range(len(xs)):
            state += xs[t] @ w
            total += state[t, 0]
        return total

    gradient = sg.differentiate(running, target="cpu", threads=2).grad
    # Step t adds to every row that is read at step t or later.
    got = gradient(np.ones((size, size, size)), np.eye(size))
    assert_close(got[:, :, 0], np.triu(np.ones((size, size))))
