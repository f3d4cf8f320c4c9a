"""Loops that only a workspace, or a little state beside their costly work, would keep in order."""

import math
import runpy

import numpy as np
import pytest
from support.checker import assert_close, sample
from support.emitted import code

import s2sgrad as sg


def agrees(function, *calls, **options):
    """Gives the source that the last call ran."""
    ours, reference = (
        sg.differentiate(function, target=target, **options).value_and_grad
        for target in ("cpu", "numpy")
    )
    for arguments in calls:
        value, gradient = ours(*arguments)
        assert_close(value, function(*arguments))
        assert_close(gradient, reference(*arguments)[1])
    return code(ours.source(*arguments))


def polynomials(weights, points):
    values, total = np.zeros(len(weights)), 0.0
    for row in points:
        for x in row:
            values[0], values[1] = 1.0, x * weights[0]
            for k in range(2, len(weights)):
                values[k] = math.sin(x * values[k - 1] - values[k - 2])
            total += np.dot(values, weights) ** 2
    return total


def filled_by_either_arm(weights, points):
    work, total = np.empty(len(weights)), 0.0
    for row in points:
        if row[0] > 0.8:
            continue
        for k in range(len(weights)):
            if row[k] > 0:
                work[k] = weights[k] * row[k]
            else:
                work[k] = weights[k] ** 2
        level = 0.0
        for k in range(len(weights)):
            level = math.sin(level + work[-1 - k])
        total += level
    return total


def with_a_fixed_edge(weights, points):
    work, total = np.cos(weights), 0.0
    for row in points:
        for k in range(1, len(weights)):
            work[k] = row[k] * weights[k]
        level = 0.0
        for k in range(len(weights)):
            level = math.sin(level + work[-1 - k])
        total += level
    return total


def accepted(weights, points):
    kept = []
    for row in points:
        x = row[0]
        for k in range(len(weights)):
            x += 0.1 * math.sin(weights[k] * x + row[k])
        if x > 0.1:
            kept.append(x)
    return np.std(np.array(kept))


def with_a_running_mean(weights, points):
    mean, count = 0.0, 0
    for row in points:
        if row[1] > -0.5:
            x = row[0]
            for k in range(len(weights)):
                x += 0.1 * math.sin(weights[k] * x + row[k])
            count += 1
            mean += (x - mean) / count
    return mean


@pytest.mark.parametrize(
    "function",
    [polynomials, filled_by_either_arm, with_a_fixed_edge, accepted, with_a_running_mean],
)
def test_the_iterations_share_threads(function):
    calls = [(sample(24), sample(n, 24, seed=1)) for n in (500, 77)]
    source = agrees(function, *calls, threads=2)
    assert "for lane in" in source and "prange" in source


def along_a_tree(weights, points, parents):
    work, total = np.zeros(len(weights)), 0.0
    for row in points:
        work[0] = row[0]
        for k in range(1, len(weights)):
            work[k] = math.sin(work[parents[k]] * weights[k] + row[k])
        total += work[-1]
    return total


def test_a_call_whose_iterations_do_share_the_workspace_gets_other_code():
    weights, points, parents = sample(24), sample(300, 24), np.arange(24) // 2
    ahead = np.where(np.arange(24) == 11, 20, parents)
    assert "stamps" in agrees(along_a_tree, (weights, points, parents))
    calls = [(weights, points, each) for each in (parents, ahead, parents)]
    assert "stamps" not in agrees(along_a_tree, *calls)


def filled_now_and_then(weights, points):
    work, total = np.zeros(len(weights)), 0.0
    for row in points:
        if row[0] > 0:
            work[:] = weights * row
        total += np.sum(np.sin(work))
    return total


def copied_out_half_written(weights, points):
    work, out = np.zeros(len(weights)), np.empty(points.shape)
    for i in range(len(points)):
        work[1:] = weights[1:] * points[i, 1:]
        out[i] = work
        work[0] = points[i, 0] * weights[0]
    return np.sum(out**2)


def used_afterwards(weights, points):
    work, total = np.zeros(len(weights)), 0.0
    for row in points:
        work[:] = weights * row
        total += np.sum(np.sin(work))
    return total + work[3]


@pytest.mark.parametrize(
    "function", [filled_now_and_then, copied_out_half_written, used_afterwards]
)
def test_what_an_iteration_leaves_is_kept(function):
    agrees(function, (sample(24), sample(300, 24)))


def test_a_bad_position_raises_pythons_error():
    with pytest.raises(IndexError):
        sg.grad(along_a_tree)(sample(24), sample(300, 24), np.arange(24) * 9**9)


def test_an_export_gets_the_right_gradient_for_a_shared_workspace(tmp_path):
    weights, points, parents = sample(24), sample(300, 24), np.arange(24) // 2
    path = tmp_path / "shipped.py"
    sg.grad(along_a_tree).export(path, weights, points, parents)
    shipped = runpy.run_path(str(path))["along_a_tree_grad"]
    reference = sg.differentiate(along_a_tree, target="numpy").grad
    for each in parents, np.minimum(np.arange(24) + 1, 23):
        assert_close(shipped(weights, points, each), reference(weights, points, each))
