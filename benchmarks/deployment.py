"""Time deployed derivatives, each beside what it is compared with, in one run.

sampler: gradient calls per second of examples/sampler.py, and of the same sampler in JAX.
export:  each workload's exported value-and-gradient, and the live one.
dask:    a gradient summed over shards, on two worker processes and on one.
"""

import argparse
import runpy
import tempfile
import time
from pathlib import Path

import numpy as np
from timing import best_of

import s2sgrad as sg

HERE = Path(__file__).parent
DRAWS, LEAPS, STEP = 2000, 10, 0.05


def jax_sampler(features, labels):
    """One compiled scan, with the noise drawn beforehand in bulk and the leaps unrolled."""
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)

    @jax.jit
    def sample(key, start, features, labels):
        @jax.value_and_grad
        def density(w):
            return -jnp.sum(jnp.logaddexp(0.0, -labels * (features @ w))) - 0.5 * w @ w

        def draw(state, noise):
            (trial, value, gradient), (momentum, chance) = state, noise
            energy = 0.5 * momentum @ momentum - value
            for _ in range(LEAPS):
                momentum += 0.5 * STEP * gradient
                trial += STEP * momentum
                value, gradient = density(trial)
                momentum += 0.5 * STEP * gradient
            accepts = chance < energy - (0.5 * momentum @ momentum - value)
            state = jax.tree.map(lambda *x: jnp.where(accepts, *x), (trial, value, gradient), state)
            return state, state[0]

        first, second = jax.random.split(key)
        momenta = jax.random.normal(first, (DRAWS, len(start)))
        chances = jnp.log(jax.random.uniform(second, (DRAWS,)))
        return jax.lax.scan(draw, (start, *density(start)), (momenta, chances))[1]

    given = jax.random.key(0), jnp.zeros(features.shape[1]), jnp.array(features), jnp.array(labels)
    return lambda: np.asarray(sample(*given))


def sampler(rounds: int) -> None:
    example, rng = (
        runpy.run_path(str(HERE.parent / "examples" / "sampler.py")),
        np.random.default_rng(0),
    )
    for rows, columns in ((50, 3), (200, 8), (1000, 25)):
        _, data = example["simulated"](rng, rows, columns)
        given = example["log_density"], np.zeros(columns), data, DRAWS, LEAPS, STEP, rng
        calls = (lambda given=given: example["sample"](*given)), jax_sampler(*data)
        ours, theirs = (call()[DRAWS // 4 :] for call in calls)
        if not (abs(ours.mean(0) - theirs.mean(0)) < 0.5 * theirs.std(0)).all():
            raise SystemExit("the two samplers disagree")
        ours, theirs = (DRAWS * LEAPS / each for each in best_of(rounds, *calls))
        print(
            f"{rows} x {columns}: s2sgrad {ours:,.0f}/s, JAX {theirs:,.0f}/s, {ours / theirs:.2f}x"
        )


def export(rounds: int) -> None:
    for path in sorted((HERE / "workloads").glob("*.py")):
        workload = runpy.run_path(str(path))
        live, args = sg.value_and_grad(workload["objective"]), workload["inputs"](1)
        with tempfile.TemporaryDirectory() as folder:
            live.export(f"{folder}/module.py", *args)
            shipped = runpy.run_path(f"{folder}/module.py")[live.__name__]
            start = time.perf_counter()
            ours = sg.ravel(shipped(*args))[0]
            first, theirs = time.perf_counter() - start, sg.ravel(live(*args))[0]
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-6 * abs(theirs).max())
        times = best_of(rounds, *(lambda f=f, args=args: f(*args) for f in (shipped, live)))
        print(
            f"{path.stem:14} first call {first:4.1f} s  exported {1e6 * times[0]:8.1f} us  "
            f"live {1e6 * times[1]:8.1f} us  {times[0] / times[1]:.2f}x"
        )


def misfit(rates, starts, observed):
    total = 0.0
    for i in range(len(starts)):
        level = starts[i]
        for _ in range(2000):
            level += 1e-3 * (rates[0] * np.sin(level) - rates[1] * level)
        total += (level - observed[i]) ** 2
    return total


def dask(rounds: int) -> None:
    from distributed import Client

    rng, times = np.random.default_rng(0), []
    shards = [tuple(rng.normal(size=(2, 2000))) for _ in range(4)]
    for workers in (1, 2):
        with Client(n_workers=workers, threads_per_worker=1, dashboard_address=None) as client:
            total = sg.distributed.sum_over(sg.differentiate(misfit, threads=1), shards, client)
            times += best_of(rounds, lambda total=total: total.grad(np.ones(2)))
            idle = sg.distributed.sum_over(misfit, [(x[:1], y[:1]) for x, y in shards], client)
            (overhead,) = best_of(rounds, lambda idle=idle: idle.grad(np.ones(2)))
        print(f"{workers} worker(s): {times[-1]:.3f} s, of which overhead {overhead:.3f} s")
    print(f"two are {times[0] / times[1]:.2f}x as fast as one")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("what", choices=("sampler", "export", "dask"))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    globals()[options.what](options.rounds)
