"""What the workloads of `benchmarks/gpu` ask of the device, and how much of it takes Python."""

from collections import Counter

import numpy as np
import pytest
from support.checker import assert_close, sample
from support.cuda.benchmarked import GPU_NAMES, gpu_workload

import s2sgrad as sg
from s2sgrad.backends.cuda.emulator import device as emulator
from s2sgrad.core.trees import map_leaves


class Idle(emulator.Emulator):
    """An emulator that runs no kernel and touches no memory, so workloads can have full size."""

    def memory(self):
        return 2**36

    def empty(self, shape, dtype):
        return self._new(np.zeros(shape, dtype))

    def run(self, kernel, blocks, size, arguments):
        return Counter()


@pytest.fixture
def idle(emulated, monkeypatch):
    monkeypatch.setattr(emulator, "EMULATOR", Idle())
    return emulator.EMULATOR


def uploaded(device, args):
    return map_leaves(lambda x: device.upload(x) if np.ndim(x) else x, args)


def counted(device, f, args):
    device.counts.clear()
    device.launches.clear()
    return f(*args), dict(device.counts)


# The launches and products of a first call, and the launches that have 100,000 threads or more.
AT_FULL_SIZE = {
    "stencil": (2 * 1000 + 6, 0, 2 * 1000 + 3),
    "odes_by_member": (2, 0, 1),
    "odes_by_step": (2, 0, 1),
    "mlp": (14, 8, 5),
    "pairs_2000": (4, 0, 1),
    "pairs_16384": (4, 0, 1),
    "mesh": (4, 0, 3),
}


@pytest.mark.parametrize("name", GPU_NAMES)
def test_at_full_size(idle, name):
    workload = gpu_workload(name)
    f, args = sg.value_and_grad(workload.objective), uploaded(idle, workload.inputs())
    _, counts = counted(idle, f, args)
    wide = sum(each.threads >= 100_000 for each in idle.launches)
    assert (counts["launches"], counts.get("products", 0), wide) == AT_FULL_SIZE[name]
    # One run, one wait, and no transfer but the status and the scalars.
    assert (counts["writes"], counts["waits"], counts.get("uploads")) == (1, 1, None)
    assert "slow" not in f.explain(*args)


@pytest.mark.parametrize("name", GPU_NAMES)
def test_small_calls_are_right_however_they_are_run(emulated, name):
    workload = gpu_workload(name)
    f, args = sg.value_and_grad(workload.objective), workload.inputs(small=True)
    expected = f.with_options(target="numpy")(*args)
    for _ in range(3):
        result, counts = counted(emulated, f, uploaded(emulated, args))
        assert (counts["waits"], counts.get("writes", 1)) == (1, 1)
        assert_close(
            map_leaves(emulated.download, result), expected, 1e-5 if name == "mlp" else 1e-10
        )


@pytest.mark.parametrize(
    ("name", "each_step"), [("stencil", 2), ("odes_by_member", 0), ("odes_by_step", 0)]
)
def test_python_does_not_grow_with_the_steps(idle, name, each_step):
    workload, found = gpu_workload(name), []
    f, args = sg.value_and_grad(workload.objective), uploaded(idle, workload.inputs())
    for steps in (300, 400):
        *_, (_, counts) = (counted(idle, f, (*args[:-1], steps)) for _ in range(3))
        found.append(counts)
    assert found[1]["launches"] - found[0]["launches"] == 100 * each_step
    assert found[0]["calls"] == found[1]["calls"] <= 16
    assert found[0]["waits"] == found[1]["waits"] == 1


def sliced_heat(kappa, u, dt, steps):
    u = u.copy()
    for _ in range(steps):
        around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
        u[1:-1, 1:-1] += dt * kappa[1:-1, 1:-1] * (around - 4 * u[1:-1, 1:-1])
    return np.sum(u * u)


def test_a_stencil_in_slices_takes_one_launch_each_way_too(emulated):
    f, args = sg.differentiate(sliced_heat, target="cuda").grad, (sample(9, 8), sample(9, 8), 0.1)
    (_, few), (gradient, more) = (counted(emulated, f, (*args, steps)) for steps in (5, 8))
    assert more["launches"] - few["launches"] == 2 * 3
    assert_close(gradient, f.with_options(target="numpy")(*args, 8))


def most_atomics(device, function, args):
    f = sg.differentiate(function, target="cuda").value_and_grad
    assert_close(f(*args), f.with_options(target="numpy")(*args), 1e-5)
    return max(each.atomics for each in device.launches)


@pytest.mark.parametrize("name", ["stencil", "odes_by_member", "odes_by_step", "mlp"])
def test_no_atomic_addition_is_made(emulated, name):
    workload = gpu_workload(name)
    assert most_atomics(emulated, workload.objective, workload.inputs(small=True)) == 0


def test_a_node_of_a_mesh_gets_an_atomic_addition_for_each_edge(emulated):
    workload = gpu_workload("mesh")
    args = workload.inputs(small=True)
    assert most_atomics(emulated, workload.objective, args) == np.bincount(args[1].ravel()).max()


def test_an_atom_gets_one_for_each_neighbour_within_the_cutoff(emulated):
    workload = gpu_workload("pairs_2000")
    positions, box, cutoff = args = workload.inputs(small=True)
    gaps = positions[:, None] - positions
    is_near = np.sum((gaps - box * np.rint(gaps / box)) ** 2, -1) < cutoff**2
    # From each earlier atom, and one for the sum over all later ones.
    expected = np.tril(is_near, -1).sum(1) + np.triu(is_near, 1).any(1)
    assert most_atomics(emulated, workload.objective, args) == expected.max()


def gravity(x):
    energy = 0.0
    for i in range(len(x)):
        for j in range(i):
            energy -= 1.0 / np.sqrt(np.sum((x[i] - x[j]) ** 2))
    return energy


def test_pairs_without_a_cutoff_are_gathered(emulated):
    assert most_atomics(emulated, gravity, [sample(40, 3)]) == 0


def test_gathered_pairs_fill_the_card(idle):
    sg.differentiate(gravity, target="cuda").grad(sample(2000, 3))
    assert sum(each.threads >= 100_000 for each in idle.launches) == 2


def recurrent(w, x, steps):
    total = 0.0
    for member in range(len(x)):
        h = x[member].copy()
        for _ in range(steps):
            new = np.zeros(len(h))
            for i in range(len(h)):
                for j in range(len(h)):
                    new[i] += w[i, j] * h[j]
            h = np.tanh(new)
        total += np.sum(h)
    return total


def test_a_shared_matrix_gets_one_addition_from_a_warp_in_the_copy_of_its_block(
    emulated, monkeypatch
):
    monkeypatch.setattr("s2sgrad.lower.device.scheduling.grids.CROWD", 1)
    warps, steps = 256 // 32, 2
    assert most_atomics(emulated, recurrent, [sample(5, 5), sample(512, 5), steps]) == warps * steps


def test_an_ensemble_that_fits_a_matrix_has_a_thread_for_each_member(idle):
    sg.differentiate(recurrent, target="cuda").grad(sample(8, 8), sample(100_000, 8), 10)
    assert max(each.threads for each in idle.launches if each.kernel.startswith("d_")) >= 100_000
    assert idle.counts["writes"] == 1


@pytest.mark.parametrize("shape", [(1_000_000, 6), (6, 1_000_000), (2000, 3000), (300, 20_000)])
@pytest.mark.parametrize("reduce", [np.sum, np.max])
@pytest.mark.parametrize("axis", [0, 1])
def test_reductions_of_any_shape_fill_the_card(idle, shape, reduce, axis):
    sg.differentiate(lambda x: reduce(x, axis), target="cuda")(np.zeros(shape))
    assert len(idle.launches) <= 2
    assert idle.launches[0].threads >= 100_000


def test_scratch_that_would_not_fit_takes_fewer_threads(idle, monkeypatch):
    monkeypatch.setattr(idle, "memory", lambda: 2**30)
    workload = gpu_workload("odes_by_member")
    sg.differentiate(workload.objective, target="cuda").grad(*workload.inputs())
    # Half of what is free, for two values in each of 1,000 steps.
    assert max(each.threads for each in idle.launches) == 2**29 // (2 * 1000 * 8) // 256 * 256
