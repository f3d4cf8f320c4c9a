"""Time the transforms beyond the gradient, each beside its peer, in one run.

taylor:  order 10, and jax.experimental.jet; then how time and compilation grow with the order.
sparse:  the Jacobian of a banded system of 200,000 unknowns, and CasADi's.
hessian: the dense Hessian and the Hessian-vector product of lennard_jones, and JAX's.
"""

import argparse
import math
import os
import runpy
import tempfile
import time
from pathlib import Path

import numpy as np
from timing import best_of

import s2sgrad as sg

ORDER, UNKNOWNS = 10, 200_000


def timed(call):
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def double_jax():
    import jax

    jax.config.update("jax_enable_x64", True)
    return jax


def pendulum(angle, xp=np):
    speed = 0.0
    for _ in range(20):
        speed = speed - 0.05 * xp.sin(angle) - 0.01 * speed * speed
        angle = angle + 0.05 * speed
    return angle


def reaction(u, xp=np):
    for _ in range(5):
        inside = u[1:-1]
        u = inside + 0.1 * (u[2:] - 2 * inside + u[:-2]) + 0.01 * xp.exp(-inside) * inside
    return u


def network(x, layers, xp=np):
    for weights in layers:
        x = xp.tanh(x @ weights)
    return x


def taylor(rounds: int) -> None:
    jax, rng = double_jax(), np.random.default_rng(0)
    from jax.experimental.jet import jet

    layers = [rng.normal(size=(64, 64)) / 8 for _ in range(3)]
    cases = (pendulum, 1.0), (reaction, rng.random(2000)), (network, rng.random((32, 64)), layers)
    for function, x, *rest in cases:
        dx, ours = 0.5 * x, sg.taylor(function, ORDER)

        @jax.jit
        def theirs(x, dx, *rest, function=function):
            line = [dx] + [jax.numpy.zeros_like(dx)] * (ORDER - 1)
            start, terms = jet(lambda x: function(x, *rest, jax.numpy), (x,), (line,))
            return jax.numpy.stack(
                [start, *(y / math.factorial(k) for k, y in enumerate(terms, 1))]
            )

        given = x, dx, *rest
        placed = jax.device_put(given)
        calls = (
            lambda f=ours, given=given: f(*given),
            lambda f=theirs, placed=placed: f(*placed).block_until_ready(),
        )
        (found, first), (expected, their_first) = map(timed, calls)
        np.testing.assert_allclose(found, expected, rtol=1e-7, atol=1e-9)
        mine, peer = best_of(rounds, *calls)
        print(
            f"{function.__name__:9} s2sgrad {1e6 * mine:7.1f} us (first call {first:.1f} s)  "
            f"jet {1e6 * peer:7.1f} us ({their_first:.1f} s)  {peer / mine:.2f}x"
        )
    for order in (3, 10, 20, 40, 80):
        series = sg.taylor(pendulum, order)
        _, first = timed(lambda f=series: f(1.0, 0.5))
        (later,) = best_of(rounds, lambda f=series: f(1.0, 0.5))
        print(f"pendulum at order {order:2}: first call {first:.1f} s, then {1e6 * later:.1f} us")
    sixth = sg.grad(lambda x: np.exp(np.sin(x)) * np.tanh(x) / (1 + x * x)).grad.grad.grad.grad.grad
    print(f"six nested gradients: first call {timed(lambda: sixth(0.3))[1]:.1f} s")


def bratu(u):
    step = 1 / (len(u) + 1)
    residual = np.empty(len(u))
    for i in range(len(u)):
        left = u[i - 1] if i > 0 else 0.0
        right = u[i + 1] if i < len(u) - 1 else 0.0
        residual[i] = left - 2 * u[i] + right + step**2 * np.exp(u[i])
    return residual


def casadi_jacobian(kind: str, u):
    """On whole vectors, and called through a preallocated buffer."""
    import casadi

    x = getattr(casadi, kind).sym("u", len(u))
    left, right = casadi.vertcat(0, x[:-1]), casadi.vertcat(x[1:], 0)
    residual = left - 2 * x + right + casadi.exp(x) / (len(u) + 1) ** 2
    function = casadi.Function("jacobian", [x], [casadi.jacobian(residual, x)])
    data, (buffer, run) = np.empty(function.nnz_out(0)), function.buffer()
    buffer.set_arg(0, memoryview(u))
    buffer.set_res(0, memoryview(data))
    run()
    return lambda: (run(), data, buffer)[1]


def sparse(rounds: int) -> None:
    u, function = np.random.default_rng(0).random(UNKNOWNS), sg.differentiate(bratu)
    function(u)  # The first compilation in a process also starts Numba.
    jacobian = sg.jacobian(function, sparse=True)
    found, setup = timed(lambda: jacobian(u))
    again = timed(lambda: jacobian(u[1:]))[1]
    mine, plain = best_of(rounds, lambda: jacobian(u), lambda: function(u))
    print(
        f"s2sgrad: set-up {setup:.2f} s, of which detection {again:.2f} s; "
        f"a call {1e3 * mine:.2f} ms, {mine / plain:.1f}x the compiled function"
    )
    for kind in ("SX", "MX"):
        peer, their_setup = timed(lambda kind=kind: casadi_jacobian(kind, u))
        np.testing.assert_allclose(found.tocsc().data, peer(), rtol=1e-12)
        mine, theirs = best_of(rounds, lambda: jacobian(u), peer)
        print(
            f"CasADi {kind}: set-up {their_setup:.2f} s ({their_setup / setup:.2f}x), "
            f"a call {1e3 * theirs:.2f} ms ({theirs / mine:.2f}x)"
        )


def jax_gradient(box, cutoff):
    """Each atom's force from its own row of pairs, as in the peer for the gradient."""
    jax = double_jax()
    jnp = jax.numpy

    def one_atom(p, i, columns):
        gaps = [p[k] - columns[k] for k in range(3)]
        r2 = sum((d - box * jnp.rint(d / box)) ** 2 for d in gaps)
        near = (r2 < cutoff**2) & (jnp.arange(len(r2)) != i)
        inv6 = 1.0 / jnp.where(near, r2, 1.0) ** 3
        return jnp.sum(jnp.where(near, 4.0 * inv6 * (inv6 - 1.0), 0.0))

    def in_blocks(pos):
        atoms = pos, jnp.arange(len(pos))
        return jax.lax.map(lambda atom: jax.grad(one_atom)(*atom, pos.T), atoms, batch_size=16)

    def at_once(pos):
        return jax.vmap(jax.grad(one_atom), (0, 0, None))(pos, jnp.arange(len(pos)), pos.T)

    return in_blocks, at_once


def hessian(rounds: int) -> None:
    jax = double_jax()
    workload = runpy.run_path(str(Path(__file__).parent / "workloads" / "lennard_jones.py"))
    energy = sg.differentiate(workload["objective"])

    def compare(title, ours, peers):
        for peer in peers:
            np.testing.assert_allclose(ours(), peer(), rtol=1e-7, atol=1e-7)
        mine, *theirs = best_of(rounds, ours, *peers)
        best = min(theirs)
        print(f"{title}: s2sgrad {1e3 * mine:.1f} ms, JAX {1e3 * best:.1f} ms, {best / mine:.2f}x")

    def waiting(function, *given):
        compiled, placed = jax.jit(function), jax.device_put(given)
        return lambda: compiled(*placed).block_until_ready()

    pos, *rest = workload["inputs"](1)
    line = np.random.default_rng(1).normal(size=pos.shape)
    peers = [
        waiting(lambda x, v, g=g: jax.jvp(g, (x,), (v,))[1], pos, line) for g in jax_gradient(*rest)
    ]
    compare(f"hvp, {len(pos)} atoms", lambda: energy.hvp(pos, line, *rest), peers)
    pos, *rest = workload["inputs"](0.01)
    peers = [waiting(jax.jacfwd(each), pos) for each in jax_gradient(*rest)]
    compare(f"Hessian, {len(pos)} atoms", lambda: energy.hessian(pos, *rest), peers)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("what", nargs="*", default=["taylor", "sparse", "hessian"])
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as os.environ["S2SGRAD_CACHE_DIR"]:
        for name in options.what:
            globals()[name](options.rounds)
