import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy
from support.checker import assert_close, sample

import s2sgrad as sg

jax.config.update("jax_enable_x64", True)


def relax(p, x, k, steps):
    for _ in range(steps):
        for i in range(1, len(x)):
            x[i] += p["pull"] * np.sin(x[i - 1])
    return {"tail": x[1:] * x[k], "count": np.sum(x > 0)}


def in_jax(p, x, k, steps):
    for _ in range(steps):
        for i in range(1, len(x)):
            x = x.at[i].add(p["pull"] * jnp.sin(x[i - 1]))
    return {"tail": x[1:] * x[k], "count": jnp.sum(x > 0)}


def loss_of(function):
    return lambda p, x: jnp.sum(jnp.cos(function(p, x, jnp.argmax(x), steps=2)["tail"]))


def batch_loss(loss):
    return lambda p, x: jax.vmap(loss, (None, 1))(p, jnp.stack([x, -x], 1)).sum()


TRANSFORMS = {
    "plain": lambda f: f,
    "grad": lambda f: jax.grad(f, (0, 1)),
    "vmap of grad": lambda f: batch_loss(lambda p, x: jax.grad(f)(p, x)["pull"]),
    "grad of vmap": lambda f: jax.grad(batch_loss(f), (0, 1)),
    "hessian": lambda f: jax.hessian(f, 1),
    "reverse over reverse": lambda f: jax.jacrev(jax.grad(f), 1),
}


@pytest.mark.parametrize(("name", "target"), [*((x, "numpy") for x in TRANSFORMS), ("grad", "cpu")])
def test_against_jax_itself(name, target):
    ours = sg.interop.to_jax(sg.differentiate(relax, target=target))
    args, transform = ({"pull": jnp.array(0.3)}, jnp.array(sample(5))), TRANSFORMS[name]
    wanted = jax.device_get(jax.jit(transform(loss_of(in_jax)))(*args))
    for function in (transform(loss_of(ours)), jax.jit(transform(loss_of(ours)))):
        assert_close(jax.device_get(function(*args)), wanted)


def test_results_have_jaxs_precision():
    function = sg.interop.to_jax(sg.differentiate(lambda x: np.sum(x * np.ones(3)), target="numpy"))
    with jax.enable_x64(False):
        value, gradient = jax.jit(jax.value_and_grad(function))(jnp.ones(3))
    assert (value, value.dtype, gradient.dtype) == (3, np.float32, np.float32)


@pytest.mark.parametrize(
    ("function", "complaint"),
    [
        (lambda x, n: x[x > 0], "depends on values"),
        (lambda x, n: x[: min(n, 1)], "depends on values"),
        (lambda x, n: x * np.random.normal(), "JAX would run it again"),
    ],
)
def test_refusals(function, complaint):
    with pytest.raises(sg.UnsupportedError, match=complaint):
        jax.jit(sg.interop.to_jax(sg.differentiate(function, target="numpy")))(jnp.ones(3), 2)


def test_plain_floats_numpy_arrays_that_change_and_odd_dtypes():
    function = sg.interop.to_jax(sg.differentiate(lambda v, d: np.sum(v * v * d), target="numpy"))
    data = np.ones(3)
    assert (
        jax.grad(function)(2.0, data)
        == jax.jvp(lambda v: function(v, data), (2.0,), (1.0,))[1]
        == 12
    )
    _, pullback = jax.vjp(lambda v: function(v, data), 2.0)
    data[:] = 5
    assert pullback(1.0) == (12,)
    with pytest.raises(sg.UnsupportedError, match="bfloat16"):
        function(jnp.ones(3, jnp.bfloat16), data)


def test_each_run_has_its_own_copy_of_what_is_not_jaxs():
    def doubling(x, data):
        data["gain"] *= 2
        return np.sum(data["matrix"] @ x * data["gain"])

    data = {"gain": np.ones(2), "matrix": scipy.sparse.eye_array(2, format="csr")}
    function = sg.interop.to_jax(sg.differentiate(doubling, target="numpy"))
    jitted = jax.jit(lambda x: function(x, data))
    assert [jitted(jnp.ones(2)) for _ in range(2)] == [4, 4]
    _, pullback = jax.vjp(lambda x: function(x, data), jnp.ones(2))
    data["matrix"].data[:] = 7
    assert pullback(1.0)[0].tolist() == [2, 2]


def test_jit_keeps_the_error_of_a_function_that_never_returns():
    def fail(x):
        raise KeyError("always")

    with pytest.raises(KeyError, match="always"):
        jax.jit(sg.interop.to_jax(sg.differentiate(fail, target="numpy")))(jnp.ones(2))


def test_a_gradient_under_shard_map_is_right_or_refused():
    f = sg.interop.to_jax(lambda w, y: np.sum((w * y) ** 2))
    mesh, spec = jax.sharding.Mesh(np.array(jax.devices()[:1]), ("d",)), jax.sharding.PartitionSpec

    def total(w, check_vma):
        specs = {"in_specs": (spec(), spec("d")), "out_specs": spec(), "check_vma": check_vma}
        mapped = jax.shard_map(lambda w, y: jax.lax.psum(f(w, y), "d"), mesh=mesh, **specs)
        return mapped(w, jnp.arange(8.0))

    assert jax.grad(total)(1.0, False) == 280
    with pytest.raises(sg.UnsupportedError, match="check_vma=False"):
        jax.grad(total)(1.0, True)


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit, jax.vmap], ids=["eager", "jit", "vmap"])
@pytest.mark.parametrize("change", [{"data": np.arange(3.0)}, {"gain": 5.0}, {"power": 3}], ids=str)
def test_a_pullback_never_mixes_the_globals_of_two_moments(wrap, change):
    def f(x):
        return held["gain"] * np.sum(held["data"] * x ** held["power"])

    held, x = {"data": np.ones(3), "gain": 1.0, "power": 2}, jnp.ones((1, 3))
    function = wrap(sg.interop.to_jax(sg.differentiate(f, target="numpy")))
    gradient = jax.jit(jax.grad(lambda x: function(x).sum()))
    value, pullback = jax.vjp(function, x)
    assert pullback(jnp.ones_like(value))[0].tolist() == gradient(x).tolist() == [[2.0] * 3]
    held["data"][:] = change.get("data", 1.0)
    held.update({name: each for name, each in change.items() if name != "data"})
    with pytest.raises((sg.UnsupportedError, RuntimeError, ValueError), match="has changed since"):
        pullback(jnp.ones_like(value))[0].block_until_ready()
    assert_close(np.asarray(gradient(x)[0]), held["gain"] * held["power"] * held["data"])
