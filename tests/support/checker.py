"""One check for any plain function: CPython and finite differences against every mode."""

import copy
import importlib.util

import numpy as np

import s2sgrad as sg
from s2sgrad.core.conforming import float_leaves, is_float
from s2sgrad.core.trees import leaves, with_leaves


def sample(*shape, seed=0, low=-1.0, high=1.0):
    return np.random.default_rng(seed).uniform(low, high, shape)


def flat(tree):
    numbers = [
        leaf for leaf in leaves(tree) if isinstance(leaf, np.ndarray | np.generic | int | float)
    ]
    return np.concatenate([np.zeros(0), *map(np.ravel, numbers)])


def assert_close(actual, expected, tolerance=1e-10, floor=1e-6):
    actual, expected = flat(actual), flat(expected)
    scale = max(floor, np.abs(expected[np.isfinite(expected)]).max(initial=0.0))
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale)


def module_from(path, source):
    path.write_text(source, encoding="utf-8")
    spec = importlib.util.spec_from_file_location("written_by_a_test", path)
    module = importlib.util.module_from_spec(spec)
    exec(compile(source, str(path), "exec"), vars(module))
    return module


def check_value(function, *args, target, reference=None):
    """The result, its types and the writes to the arguments are CPython's."""
    ours, theirs = copy.deepcopy(args), copy.deepcopy(args)
    with np.errstate(all="ignore"):
        expected = (reference or function)(*theirs)
    actual = sg.differentiate(function, target=target)(*ours)
    is_single = any(np.result_type(each) == np.float32 for each in float_leaves([args, expected]))
    for got, wanted in zip(leaves(actual), leaves(expected), strict=True):
        assert np.shape(got) == np.shape(wanted)
        assert np.asarray(got).dtype == np.asarray(wanted).dtype
        assert_close(got, wanted, 1e-5 if is_single else 1e-10, floor=1e-3)
    assert_close(ours, theirs, 1e-5 if is_single else 1e-10)


def check(function, *args, target, wrt=(0,), order=2, reference=None):
    """`function` gives a float64 scalar, and is smooth at `args`.

    CPython runs `reference` in its place, if there is one.
    """
    reference = reference or function
    check_value(function, *args, target=target, reference=reference)
    f = sg.differentiate(function, wrt=wrt, target=target)
    random = np.random.default_rng(1)
    direction = tuple(_like(args[k], lambda x: random.normal(size=np.shape(x))[()]) for k in wrt)
    along = dict(zip(wrt, direction, strict=True))

    def moved(step):
        shifted = list(copy.deepcopy(args))
        for k, tangent in along.items():
            pairs = zip(leaves(args[k]), leaves(tangent), strict=True)
            shifted[k] = with_leaves(
                args[k], [x + step * d if is_float(x) else x for x, d in pairs]
            )
        return shifted

    def slope(of, step=1e-6):
        near, far = (flat(of(*moved(h))) - flat(of(*moved(-h))) for h in (step, 2 * step))
        return (8 * near - far) / (12 * step)

    before = copy.deepcopy(args)
    with_tangents = [
        x for k, arg in enumerate(args) for x in ([arg, along[k]] if k in wrt else [arg])
    ]
    value, gradient = f.value_and_grad(*args)
    floor = 1e-2 + np.abs(flat(gradient)).sum() + 1e-2 * abs(value)
    assert_close(value, reference(*copy.deepcopy(args)), floor=1e-3)
    tangent = flat(float_leaves(gradient)) @ flat(float_leaves(direction))
    assert_close(tangent, slope(reference), 1e-6, floor)
    assert_close(f.jvp(*with_tangents)[1], tangent, 1e-10, floor)
    assert_close(f.vjp(*args)[1](1.0), gradient, 1e-10, floor)
    if order > 1:
        product = f.hvp(*with_tangents)
        assert_close(product, slope(f.grad), 1e-5, floor)
        assert_close(f.grad.vjp(*args)[1](direction), product, 1e-9, floor)
    assert_close(args, before, 0.0)


def _like(tree, make):
    return with_leaves(tree, [make(leaf) if is_float(leaf) else leaf for leaf in leaves(tree)])
