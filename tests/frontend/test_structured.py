import numpy as np
import pytest
from numba import njit
from support.checker import assert_close, check, sample

import s2sgrad as sg

ATOM = np.dtype([("kind", "i1"), ("x", "f8", (3,)), ("size", "f8"), ("phase", "c16")])
NESTED = np.dtype([("atom", ATOM), ("weight", "f8")], align=True)


def atoms(count=6):
    a = np.zeros(count, ATOM)
    a["kind"], a["x"], a["size"] = np.arange(count), sample(count, 3), sample(count, seed=1)
    a["phase"] = sample(count, seed=2) * 1j
    return a


def edited(s, a):
    a["size"] *= s
    a[1]["x"][2] = s**2
    a[2] = a[-1]
    a[3] = (7.9, (s, 1, 2), s, 1j * s)
    a[::2]["x"] += s
    best = a[0]
    for atom in a:
        atom["size"] += atom["kind"] * s
        if atom["size"] > best["size"]:
            best = atom
    best["x"][0] = s
    kind, x, size, _ = a[4].copy()
    picked = a[a["kind"] > 2]
    return np.sum(a["x"] ** 2) * size + kind * x[0] + abs(picked["phase"]).sum() + len(picked)


def slope(function, at):
    return (function(at + 1e-6) - function(at - 1e-6)) / 2e-6


def test_reads_and_writes_of_an_argument(target):
    f, ours, theirs = sg.differentiate(edited, target=target), atoms(), atoms()
    assert_close(f.grad(0.7, ours), slope(lambda s: edited(s, atoms()), 0.7), 1e-7)
    assert_close(f(0.7, ours), edited(0.7, theirs))
    for name in ATOM.names:
        np.testing.assert_allclose(ours[name], theirs[name], rtol=1e-12)


def test_a_write_to_a_large_array_leaves_the_other_fields():
    def scale(a):
        for k in range(len(a)):
            a[k]["weight"] *= a[k]["atom"]["size"]

    ours = np.ones(40_000, NESTED)
    ours["atom"]["size"] = np.arange(len(ours))
    theirs = ours.copy()
    sg.differentiate(scale, target="cpu")(ours)
    scale(theirs)
    assert np.array_equal(ours, theirs)


def test_arrays_that_are_made_inside():
    def made(x):
        grid = np.ones((2, len(x)), [("u", "f8"), ("v", "f8", 2)])
        grid[0]["u"] = x
        grid[1, 2]["v"] = x[:2]
        other, nested = grid.copy().view(np.recarray), np.empty(2, NESTED)
        other.u[1] = x**2
        nested[:] = 0
        nested[1]["atom"]["x"] = x[:3]
        listed = np.array([(x[0], 2), (x[1], 3.5)], np.dtype([("a", "f8"), ("n", "i4")]))
        sizes = grid.shape[1] * grid.size * np.zeros_like(grid).ndim * isinstance(grid, np.ndarray)
        products = np.sum(other.u * grid["u"]) * other[1, 2].v[1] + np.sum(nested["atom"]["x"] ** 2)
        return products + listed["a"] @ listed["n"] + sizes + grid[..., 0]["v"].sum()

    check(made, sample(5), target="numpy", order=1)


@njit
def energy(atom, others):
    total = atom.size
    for other in others:
        total += other.size * other["kind"] * np.sum((atom.x - other.x) ** 2)
    return total * others.size + others.x[0, 0]


def test_gradients_by_an_array_and_a_record():
    a = atoms()
    by_record, by_array = sg.differentiate(energy, wrt=(0, 1), target="numpy").grad(a[0].copy(), a)

    def moved(step, name, k):
        b = a.copy()
        b[name][k] += step
        return energy(b[0], b)

    assert_close(by_array["size"][2], slope(lambda h: moved(h, "size", 2), 0), 1e-7)
    both = by_record["x"][1] + by_array[0]["x"][1]
    assert_close(both, slope(lambda h: moved(h, "x", (0, 1)), 0), 1e-7)


def test_a_global_is_read_at_each_call():
    a = atoms()
    gradient = sg.differentiate(lambda s: s * a[2]["size"], target="numpy").grad
    for size in (1.0, 1.0, 2.0):
        a["size"] = size
        assert gradient(0.5) == size


def test_results_are_structured_and_share_memory_as_in_numpy():
    a = atoms()
    f = sg.differentiate(lambda a: (a, a[1::2], a[2], a.copy()), target="numpy")
    whole, part, record, copy = f(a)
    part["size"], record["size"] = 5.0, 6.0
    assert whole is a
    assert list(a["size"][1:4]) == [5.0, 6.0, 5.0]
    assert np.array_equal(copy, atoms())


@pytest.mark.parametrize("made", [np.copy, lambda a: a.copy(), lambda a: a[a["kind"] >= 0]])
def test_a_field_is_never_taken_for_contiguous(made):
    def flattened(s, a):
        x = made(a)["x"]
        x.ravel()[0] = s
        return x[0, 0]

    with pytest.raises(sg.UnsupportedError, match="share memory"):
        sg.grad(flattened)(1.0, atoms())


def test_tangents_and_jacobians():
    def sized(s):
        a = np.zeros(5, [("x", "f8", 2), ("r", "f8")])
        a["r"], a[1]["x"] = s[0] ** 2, s[1:]
        return a

    f, s = sg.differentiate(sized, target="numpy"), np.array([3.0, 1.0, 2.0])
    assert_close(f.jvp(s, np.ones(3))[1]["r"], np.full(5, 6.0))
    assert_close(f.vjp(s)[1](sized(np.ones(3))), [30.0, 1.0, 1.0])
    assert_close(f.jacobian(s)["x"][1], np.eye(3)[1:])


def test_other_functions_run_in_python_or_are_refused():
    f = sg.differentiate(lambda s, a: s * np.sort(a, order="size")[0]["size"], target="numpy")
    assert f.grad(1.0, atoms()) == atoms()["size"].min()
    with pytest.raises(sg.UnsupportedError, match="derivative"):
        sg.grad(f, wrt=1)(1.0, atoms())
    with pytest.raises(sg.UnsupportedError, match="truth"):
        sg.grad(lambda s, a: s if a[0] else 0.0)(1.0, atoms())
    with pytest.raises(AttributeError):
        sg.grad(lambda s, a: s * a[0].x[0])(1.0, atoms())
    with pytest.raises(IndexError):
        sg.differentiate(lambda s, a: s * a[6]["size"], target="numpy").grad(1.0, atoms())
