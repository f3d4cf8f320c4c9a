"""`sum_over`, on a real cluster of processes on this machine."""

import gc
import os
import random
import signal
import threading

import dask
import numpy as np
import pytest
from distributed import Client, LocalCluster
from support.checker import assert_close, sample

import s2sgrad as sg

RIDGE = 0.1
SHARDS = [(sample(4000, 6, seed=k), sample(4000, seed=k + 9)) for k in range(5)]
PARAMS = {"w": sample(6), "b": 0.5}


@sg.differentiate(target="numpy")
def loss(p, x, y):
    y -= x @ p["w"] + p["b"]
    return np.sum(np.cosh(y)) + RIDGE * p["b"] ** 2


def locally(function, *args):
    terms = [function(*args, x, y.copy()) for x, y in SHARDS]
    return sg.tree_map(lambda a, b, c, d, e: (a + b) + (c + d) + e, *terms)


@pytest.fixture(scope="module")
def client():
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, Client(cluster) as client:
        yield client


def test_sums_are_exact_current_and_move_no_shard(client, monkeypatch):
    def compilations():
        functions = (
            x for x in gc.get_objects() if type(x) is sg.Function and x.__name__ == "loss_grad"
        )
        return sum(each._dispatcher._compilations for each in functions)

    total = sg.distributed.sum_over(loss, SHARDS, client)
    for _ in range(3):
        assert_close(total.grad(PARAMS), locally(loss.grad, PARAMS), 0)
        assert_close(total(PARAMS), locally(loss, PARAMS), 0)
    assert list(client.run(compilations).values()) == [1, 1]
    assert_close(total.hvp(PARAMS, PARAMS), locally(loss.hvp, PARAMS, PARAMS), 0)
    received = client.run(
        lambda dask_worker: [x["total"] for x in dask_worker.transfer_incoming_log]
    )
    assert 0 < max(size for sizes in received.values() for size in sizes) < SHARDS[0][1].nbytes
    monkeypatch.setitem(globals(), "RIDGE", 100.0)
    assert_close(total.value_and_grad(PARAMS), locally(loss.value_and_grad, PARAMS), 0)


def test_a_derivative_keeps_what_it_is_taken_by(client):
    slope = sg.differentiate(lambda p, d: np.sum(p * d * d), wrt=1, target="numpy").grad
    assert_close(sg.distributed.sum_over(slope, [(np.arange(3.0),)] * 2, client)(2.0), [0, 8, 16])
    with pytest.raises(ValueError, match="two shards give results of shapes"):
        sg.distributed.sum_over(slope, [(np.ones(3),), (np.ones(1),)], client)(2.0)


def test_every_kind_of_value_is_summed_or_refused(client):
    def total(function):
        shards = [(np.ones(2),), (np.full(2, 2.0),)]
        return sg.distributed.sum_over(function, shards, client)

    def on_numpy(function):
        return sg.differentiate(function, target="numpy")

    squares = on_numpy(lambda p, d: np.sum(p * p * d))
    assert total(sg.hessian(squares, sparse=True))(np.ones(2)).diagonal().tolist() == [6, 6]
    assert total(on_numpy(lambda p, d: d.sum() > p))(3.0) == 1
    assert total(on_numpy(lambda p, d: np.sum(d > p))).value_and_grad(1.5) == (2, 0)
    with pytest.raises(TypeError, match="pullbacks cannot be summed"):
        total(squares.vjp)(1.0)
    with pytest.raises(ValueError, match="have no sum"):
        sg.distributed.sum_over(on_numpy(lambda p, d: d), [(None,), (1.0,)], client)(1.0)


def test_a_shards_generator_advances_beside_a_write(client):
    def noisy(p, data, rng):
        data += rng.normal()
        return p * data.sum()

    shards = [(np.zeros(1), np.random.default_rng(0))]
    total = sg.distributed.sum_over(sg.differentiate(noisy, target="numpy"), shards, client)
    assert [total(1.0), total(1.0)] == np.random.default_rng(0).normal(size=2).tolist()


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_shards_take_turns_at_a_generator_that_they_share(client, make):
    def noisy(w, gain):
        return w * gain * rng.random() if w > 0 else w

    rng, reference, gains = make(0), make(0), [1.0, -1.0, 3.0]
    total = sg.distributed.sum_over(
        sg.differentiate(noisy, target="numpy"), [(x,) for x in gains], client
    )
    assert total.grad(-1.0) == 3
    sent = dict(total._placement.functions)
    for _ in range(2):
        assert total.grad(1.0) == sum(x * reference.random() for x in gains)
    assert rng.random() == reference.random()
    assert total._placement.functions == sent


def test_shards_take_turns_at_one_of_pythons_generators(client):
    rng, reference = random.Random(0), random.Random(0)
    function = sg.differentiate(lambda w, x: w * x * rng.random(), target="numpy")
    total = sg.distributed.sum_over(function, [(1.0,), (-1.0,)], client)
    assert total.grad(1.0) == reference.random() - reference.random()


def test_shards_take_turns_at_a_generator_among_the_parameters(client):
    function = sg.differentiate(lambda p, x: p["w"] * x * p["rng"].normal(), target="numpy")
    total = sg.distributed.sum_over(function, [(1.0,), (-1.0,)], client)
    p, draws = {"w": 1.0, "rng": np.random.default_rng(0)}, np.random.default_rng(0).normal(size=4)
    assert [total(p), total.grad(p)["w"]] == (draws[::2] - draws[1::2]).tolist()


def test_bad_input(client):
    with pytest.raises(TypeError, match="shard 0 is a ndarray"):
        sg.distributed.sum_over(loss, [np.ones(3)], client)
    with pytest.raises(ValueError, match="at least one shard"):
        sg.distributed.sum_over(loss, [], client)
    with pytest.raises(TypeError, match=r"distributed\.Client"):
        sg.distributed.sum_over(loss, SHARDS, None)
    with pytest.raises(ValueError, match="not aligned"):
        sg.distributed.sum_over(loss, SHARDS, client).grad(PARAMS | {"w": sample(7)})


@pytest.mark.parametrize("when", ["between calls", "during a call"])
def test_a_killed_worker_costs_only_time(client, when):
    client.wait_for_workers(2)
    shards = [
        *SHARDS[:3],
        dask.delayed(SHARDS[3]),
        (client.submit(np.copy, SHARDS[4][0]), SHARDS[4][1]),
    ]
    total = sg.distributed.sum_over(loss, shards, client)
    victim = min(client.run(os.getpid).values())
    if when == "between calls":
        total.grad(PARAMS)
        os.kill(victim, signal.SIGKILL)
    else:
        os.kill(victim, signal.SIGSTOP)
        threading.Timer(1, os.kill, (victim, signal.SIGKILL)).start()
    assert_close(total.grad(PARAMS), locally(loss.grad, PARAMS), 0)


def test_a_write_after_an_unknown_call_spares_the_shard(client):
    def f(p, y):
        y += float(os.environ.get("NO_SUCH_SETTING", "1"))
        return p * y.sum()

    total = sg.distributed.sum_over(sg.differentiate(f, target="numpy"), [(np.ones(3),)], client)
    assert [total(2.0), total(2.0), total.grad(2.0)] == [12, 12, 6]


def test_whole_numbers_among_the_parameters(client):
    f = sg.differentiate(lambda p, y: p["a"] ** 2 * p["b"] * y.sum(), target="numpy")
    total = sg.distributed.sum_over(f, [(np.ones(2),), (np.ones(3),)], client)
    params = {"a": 3, "b": 2.0, "name": "fit"}
    assert total.grad(params) == f.grad(params, np.ones(5))
