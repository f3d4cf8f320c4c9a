"""Checks that a table cannot hold. run_tables.py runs everything in CHECKS.

Each section credits the public test suite that its scenarios and numbers come from.
"""

import contextlib
import dataclasses
import functools
import tempfile
from pathlib import Path

import numpy as np

import s2sgrad as sg
from s2sgrad import nn

CHECKS = {}
f32 = np.float32


def check(**variants):
    """Register a check: once, or once for each named tuple of arguments."""

    def register(function):
        for label, args in (variants or {"": ()}).items():
            name = f"{function.__name__}[{label}]" if label else function.__name__
            CHECKS[name] = functools.partial(function, *args)
        return function

    return register


def close(got, want, what, rtol=1e-6, atol=1e-6):
    """The same shape, the same dtype and nearly the same values."""
    got, want = np.asarray(got), np.asarray(want)
    if (got.shape, got.dtype) != (want.shape, want.dtype):
        raise AssertionError(f"{what} is {got.dtype}{got.shape}, expected {want.dtype}{want.shape}")
    wrong = ~np.isclose(got, want, rtol=rtol, atol=atol)
    if wrong.any():
        at = tuple(np.argwhere(wrong)[0].tolist())
        count = f"{wrong.sum()} of {wrong.size} differ"
        raise AssertionError(f"{what} at {at} is {got[at]!s}, expected {want[at]!s} ({count})")


def require(condition, message):
    if not condition:
        raise AssertionError(message)


@contextlib.contextmanager
def raises(kind):
    try:
        yield
    except kind:
        return
    raise AssertionError(f"no {kind.__name__} was raised")


# tensorflow/haskell, GradientTest


def first(x, b):
    return x


@check()
def disconnected_input():
    """testGradientDisconnected"""
    dx, db = sg.grad(first, wrt=(0, 1))(f32(3), f32(4))
    close(dx, f32(1), "gradient of x")
    close(db, f32(0), "gradient of b")


def fourth_power(x):
    square = x * x
    return (square * square).sum()


@check()
def diamond():
    """testDiamond"""
    close(sg.grad(fourth_power)(f32([1])), f32([4]), "gradient")


def product_plus(x, b):
    bx = b * x
    return bx + b


@check()
def gradient_of_intermediate():
    """testGradientPruning"""
    report = sg.watch(product_plus, "x", "bx")(f32(3), f32(4))
    close(report["x"], f32(4), "gradient of x")
    close(report["bx"], f32(1), "gradient of bx")


def mean(x, y):
    return np.mean(x)


def maximum(x, y):
    return np.maximum(x, y).sum()


def relu(x, y):
    return nn.relu(x).sum()


def matmul(x, y):
    return (x @ y).sum()


@check(
    mean=(mean, [1, 2, 0], [0], 0, [0, 0, 0]),
    maximum=(maximum, [2], [1], 0, [0]),
    relu=(relu, [2], [0], 0, [0]),
    matmul=(matmul, np.zeros((4, 1)), np.zeros((1, 2)), 1, [[4, 4]]),
)
def grad_of_grad(function, x, y, wrt, want):
    """testMeanGradGrad, testMaximumGradGrad, testReluGradGrad, matMulGradGrad"""

    def summed_gradient(x, y):
        return sg.grad(function)(x, y).sum()

    close(sg.grad(summed_gradient, wrt=wrt)(f32(x), f32(y)), f32(want), "second derivative")


def weighted_join(parts, weights, axis):
    return (np.concatenate(parts, axis=axis) * np.concatenate(weights, axis=axis)).sum()


@check()
def concatenate_random():
    """testConcatRunAndVerifyGradientsRandom"""
    rng = np.random.default_rng(0)
    gradient = sg.grad(sg.differentiate(weighted_join, static=("axis",)))
    for axis in (-4, -3, -2, -1, 0, 4):
        shapes = np.tile(rng.integers(1, 6, 5), (rng.integers(2, 11), 1))
        shapes[:, axis] = rng.integers(1, 6, len(shapes))
        parts = [rng.random(shape, f32) for shape in shapes]
        weights = [rng.random(shape, f32) for shape in shapes]
        for got, want in zip(gradient(parts, weights, axis), weights, strict=True):
            close(got, want, f"gradient along axis {axis}")


def shifted_by_noise(a, b):
    x = a + np.random.standard_normal()
    y = b + np.random.standard_normal()
    return x + 3 * y


def scaled_by_noise(a, b):
    return a * np.random.standard_normal() + b * np.random.standard_normal()


@check()
def random_draws():
    """testCreateGraphStateful; and a draw is neither merged with its twin nor made again."""
    close(sg.grad(shifted_by_noise, wrt=(0, 1))(0.0, 0.0), (1.0, 3.0), "gradient")
    value, (da, db) = sg.value_and_grad(scaled_by_noise, wrt=(0, 1))(1.0, 3.0)
    require(da != db, "two draws gave the same number")
    close(da + 3 * db, value, "the value that the gradient's draws imply", 1e-12, 1e-12)


# tensorflow/tensorflow, the forward-mode tests of Keras layers (forwardprop_test)


def ramp(*shape):
    return np.linspace(-1, 1, np.prod(shape), endpoint=False, dtype=f32).reshape(shape)


def differences(function, args, position, step=1e-6):
    """The Jacobian by central differences, taken in float64."""
    args = [arg.astype(np.float64) for arg in args]
    point, columns = args[position], []
    for unit in np.eye(point.size).reshape(-1, *point.shape):
        args[position] = point + step * unit
        above = np.array(function(*args))
        args[position] = point - step * unit
        columns.append((above - function(*args)) / (2 * step))
    return np.stack(columns, axis=-1).reshape(columns[0].shape + point.shape).astype(f32)


def modes_agree(function, args, wrt, what):
    forward = sg.jacobian(function, wrt=wrt, mode="forward")(*args)
    reverse = sg.jacobian(function, wrt=wrt, mode="reverse")(*args)
    for position, ahead, back in zip(wrt, forward, reverse, strict=True):
        want = differences(function, args, position)
        where, atol = f"{what} in argument {position}", 1e-5 * max(1, np.abs(want).max())
        close(ahead, want, f"forward {where}", 1e-4, atol)
        close(back, want, f"reverse {where}", 1e-4, atol)
        close(ahead, back, f"forward against reverse {where}", 1e-5, atol)


def dense(x, kernel, bias):
    return nn.Dense(kernel, bias)(x)


def conv(x, kernel, bias):
    return nn.Conv(kernel, bias)(x)


def norm_training(x, scale, offset):
    layer = nn.BatchNorm(scale, offset, np.zeros_like(scale), np.ones_like(scale))
    return layer(x, training=True)


def norm_inference(x, scale, offset):
    layer = nn.BatchNorm(scale, offset, np.zeros_like(scale), np.ones_like(scale))
    return layer(x, training=False)


ROWS = f32([[0.1], [0.2], [-0.3]]), f32([1]), f32([0])
IMAGES = f32([[[[0.1, 2]]], [[[0.2, -3]]], [[[-0.3, 4]]]]), f32([1, 1]), f32([0, 0])


@check(
    dense=(dense, f32([[0.1]]), ramp(1, 5), ramp(5)),
    conv=(conv, ramp(1, 2, 4, 4), ramp(2, 2, 4, 2), ramp(2)),
    norm_training_rows=(norm_training, *ROWS),
    norm_inference_rows=(norm_inference, *ROWS),
    norm_training_images=(norm_training, *IMAGES),
    norm_inference_images=(norm_inference, *IMAGES),
)
def forward_reverse_differences(function, *args):
    """testKerasLayers, testBatchNorm, testBatchNormLayerParamGrads

    Upstream's second order is that of the plain sum, which is zero; the sum of cubes is not.
    """

    def cubes(x, weight, shift):
        return (function(x, weight, shift) ** 3).sum()

    modes_agree(function, args, (0, 1, 2), "Jacobian")
    close(sg.grad(cubes)(*args), differences(cubes, args, 0), "gradient", 1e-4, 1e-4)
    modes_agree(sg.grad(cubes), args, (0, 1, 2), "Jacobian of the gradient")
    sg.check_grads(cubes, tuple(arg.astype(np.float64) for arg in args), order=2)


POINTS = f32([[-0.5, 1], [0.5, -1]])
TARGETS = f32([[-1], [2]])


@dataclasses.dataclass
class Model:
    expand: nn.Dense
    norm: nn.BatchNorm
    conv: nn.Conv
    project: nn.Dense

    def __call__(self, x):
        hidden = self.norm(nn.relu(self.expand(x)))
        return self.project(nn.relu(self.conv(hidden.reshape(-1, 2, 3, 3))))


def squared_error(model):
    return ((model(POINTS) - TARGETS) ** 2).sum()


def trainable(model):
    layers = model.expand, model.conv, model.project
    arrays = [array for layer in layers for array in (layer.kernel, layer.bias)]
    return np.concatenate([np.ravel(a) for a in (*arrays, model.norm.scale, model.norm.offset)])


@check()
def model_hvp():
    """testVariablesHVP, with finite differences as a third opinion."""
    rng = np.random.default_rng(3)

    def draw(*shape):
        return rng.uniform(-0.5, 0.5, shape).astype(f32)

    model = Model(
        nn.Dense(draw(2, 18), draw(18)),
        nn.BatchNorm(1 + draw(18), draw(18), np.zeros(18, f32), np.ones(18, f32)),
        nn.Conv(draw(2, 2, 3, 2), draw(2)),
        nn.Dense(draw(2, 1), draw(1)),
    )
    gradient = sg.grad(squared_error)
    vector, pullback = sg.vjp(gradient)(model)

    def moved(step):
        point = sg.tree_map(lambda p, v: np.float64(p) + step * np.float64(v), model, vector)
        return trainable(gradient(point))

    want = f32((moved(1e-8) - moved(-1e-8)) / 2e-8)
    atol = 1e-5 * np.abs(want).max()
    backward = trainable(pullback(vector))
    close(backward, want, "reverse over reverse", 1e-4, atol)
    forward = trainable(sg.jvp(gradient)(model, vector)[1])
    close(forward, backward, "forward over reverse", 1e-5, atol)
    close(trainable(sg.hvp(squared_error)(model, vector)), backward, "hvp", 1e-5, atol)


def embed_and_project(embedding, projection, indices):
    return projection(embedding(indices))


@check()
def embedding_jvp():
    """testEmbeddingLayerInFunction, which asks only that it runs."""
    embedding, tangent = nn.Embedding(ramp(5, 1)), nn.Embedding(np.ones((5, 1), f32))
    rest = nn.Dense(f32([[0.5]]), f32([2])), np.zeros((3, 3), np.int32)
    value, slope = sg.jvp(embed_and_project)(embedding, tangent, *rest)
    close(value, np.full((3, 3, 1), 1.5, f32), "value")
    close(slope, np.full((3, 3, 1), 0.5, f32), "tangent")


def linear_error(kernel, bias):
    return squared_error(nn.Dense(kernel, bias))


@check(loop=(False,), vmap=(True,))
def symmetric_hessian(mapped):
    """testHessianOfVariables. The loss is quadratic, so the whole matrix is known."""
    kernel, bias, units = f32([[0.3], [-0.7]]), f32([0]), np.eye(3, dtype=f32)
    kernels, biases = units[:, :2, None].copy(), units[:, 2:].copy()
    if mapped:
        hvp = sg.vmap(sg.hvp(linear_error, wrt=(0, 1)), in_axes=(None, 0, None, 0))
        by_kernel, by_bias = hvp(kernel, kernels, bias, biases)
    else:
        hvp, layer = sg.hvp(squared_error), nn.Dense(kernel, bias)
        rows = [hvp(layer, nn.Dense(kernels[i], biases[i])) for i in range(3)]
        by_kernel, by_bias = [row.kernel for row in rows], [row.bias for row in rows]
    hessian = f32([[1, -2, 0], [-2, 4, 0], [0, 0, 4]])
    close(by_kernel, hessian[:, :2, None], "the kernel's columns")
    close(by_bias, hessian[:, 2:], "the bias's column")


# rwth-i6/returnn, test_TFNativeOp


def strided(x, start, step):
    return x[start::step]


def spread(x, like, start, step):
    """The transpose of `strided`, applied to x."""
    _, pullback = sg.vjp(strided)(like, start, step)
    return pullback(x)


def fill_then_spread(x, like, start, step):
    filled = np.zeros_like(x)
    for t in range(len(x)):
        filled[t] = x[t]
    return spread(filled, like, start, step)


@check(
    direct=(spread, 3, 0, 1),
    filled=(fill_then_spread, 3, 0, 1),
    filled_with_gaps=(fill_then_spread, 7, 1, 2),
    filled_backwards=(fill_then_spread, 6, 4, -2),
)
def strided_slice_transpose(function, length, start, step):
    """test_strided_slice_grad_grad, test_tensor_array_strided_slice_grad_grad; two more strides."""
    x = np.arange(12, dtype=f32).reshape(3, 2, 2)
    want = np.zeros((length, 2, 2), f32)
    cotangent = np.arange(want.size, dtype=f32).reshape(want.shape) * f32(0.1) - f32(5.135)
    value, pullback = sg.vjp(function)(x, np.ones_like(want), start, step)
    want[start::step] = x
    close(value, want, "value", 0, 0)
    close(pullback(cotangent), cotangent[start::step], "gradient", 0, 0)


# tensorflow/tensorflow, debug_gradients_test

UV = f32(2), f32(3)


def probed(u, v):
    return sg.probe(u * v, "w") - 1


def probed_twice(u, v):
    return sg.probe(u * v, "w") + sg.probe(u, "w")


def probed_square(u, v):
    return sg.probe(u * v - 1, "y") ** 2


def probed_root(u, v):
    return np.sqrt(sg.probe(u * v - 1, "y"))


def shifted(u, v):
    w = u * v
    w_less_one = w - 1
    return w_less_one


def square(u, v):
    w = u * v
    y = w - 1
    return y**2


def root(u, v):
    w = u * v
    y = w - 1
    return np.sqrt(y)


def holds(report, **gradients):
    """The report has these gradients and no others."""
    require(sorted(report) == sorted(gradients), f"the report holds {sorted(report)}")
    require(len(report) == len(gradients), f"the report's length is {len(report)}")
    for name, want in gradients.items():
        close(report[name], f32(want), f"gradient of {name}")


@check(probe=(probed,), pattern=(shifted, "w"))
def watch_leaves_results_alone(function, *patterns):
    """testIdentifyGradientGivesCorrectTensorObject*, testWatchGradientsByXTensorNamesWorks*"""
    report = sg.watch(function, *patterns)(*UV)
    holds(report, w=1)
    close(report.value("w"), f32(6), "value of w")
    value, gradients = sg.value_and_grad(function, wrt=(0, 1))(*UV)
    close(value, f32(5), "value")
    close(gradients, f32([3, 2]), "gradients")


@check()
def watch_probe_name_used_twice():
    """testCallingIdentifyGradientTwiceWithTheSameGradientsDebuggerErrors"""
    with raises(ValueError):
        sg.watch(probed_twice)(*UV)


@check(probe=(probed_square, probed_root), pattern=(square, root, "y"))
def watch_two_losses(one, other, *patterns):
    """testIdentifyGradientWorksOnMultipleLosses, testWatchGradientsByTensorCanWorkOnMultiple*"""
    reports = sg.watch(one, *patterns)(*UV), sg.watch(other, *patterns)(*UV)
    holds(reports[0], y=10)
    holds(reports[1], y=0.5 / 5**0.5)
    close(sg.differentiate(one)(*UV), f32(25), "the square")
    close(sg.differentiate(other)(*UV), f32(5**0.5), "the root")


@check(unwatched=("y", LookupError), unknown=("nowhere", LookupError), no_string=(0, TypeError))
def watch_bad_key(key, kind):
    """testIdentifyGradientRaisesLookupError*, testIdentifyGradientRaisesTypeError*"""
    report = sg.watch(square, "w")(*UV)
    with raises(kind):
        report[key]


@check()
def watch_during_descent():
    """testIdentifyGradientTensorWorksWithGradientDescentOptimizer"""
    watched, (u, v) = sg.watch(probed), UV
    before = watched(u, v)
    du, dv = sg.grad(probed, wrt=(0, 1))(u, v)
    after = watched(u - f32(0.1) * du, v - f32(0.1) * dv)
    for report, value in (before, 6), (after, 1.7 * 2.8):
        holds(report, w=1)
        close(report.value("w"), f32(value), "value of w")


@check(
    parameter=(shifted, ["u"], {"u": 3}),
    alternatives=(shifted, ["u|w"], {"u": 3, "w": 1}),
    several=(square, ["w", "u", "y"], {"u": 30, "w": 10, "y": 10}),
)
def watch_patterns(function, patterns, gradients):
    """testWatchGradientsWorksOnRefTensor, *OnMultipleTensors, testWatchGradientsByXTensorsWorks"""
    holds(sg.watch(function, *patterns)(*UV), **gradients)


@check()
def watch_saved_report():
    """testGradientsValuesFromDumpWorks"""
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder) / "report.npz")
        sg.watch(square, "w", "u", "y")(*UV).save(path)
        report = sg.load_report(path)
        holds(report, u=30, w=10, y=10)
        for name in report:
            close(list(report.history(name)), [report[name]], f"history of {name}")
        close(report.value("u") - f32(0.1) * report["u"], f32(-1), "u after one step")
        with raises(LookupError):
            report["v"]
