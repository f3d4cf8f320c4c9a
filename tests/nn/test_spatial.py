import numpy as np
import pytest
from support.checker import assert_close, sample
from support.nn import definitions

import s2sgrad as sg
from s2sgrad import nn

# The input's spatial sizes, the window's, the strides, the padding and the dilations.
GEOMETRIES = [
    ((9,), (3,), 2, "same", 1),
    ((10,), (2,), 3, "valid", 2),
    ((2,), (5,), 1, "same", 1),
    ((6, 7), (3, 2), (2, 1), "same", (1, 3)),
    ((8, 5), (2, 3), (3, 2), "valid", 1),
    ((7, 6), (1, 1), 2, "same", 1),
    ((5, 4, 6), (2, 3, 2), (2, 1, 3), "same", 1),
    ((4, 5, 3), (2, 2, 3), 1, "valid", (2, 1, 1)),
]
each_geometry = pytest.mark.parametrize("geometry", GEOMETRIES, ids=str)


def agrees(function, args, expected, target, wrt=0):
    assert_close(function(*args), expected)
    compiled = sg.differentiate(function, wrt=wrt, target=target)
    assert compiled(*args).shape == expected.shape
    assert_close(compiled(*args), expected)
    return compiled


@each_geometry
@pytest.mark.parametrize("name", ["conv", "depthwise_conv"])
def test_convolutions_and_their_transposes(name, geometry):
    space, size, strides, padding, dilations = geometry
    x, kernel = sample(2, *space, 3), sample(*size, 3, 5, seed=1)
    y = getattr(definitions, name)(x, kernel, strides, padding, dilations)
    forward = agrees(
        getattr(nn, name), (x, kernel, strides, padding, dilations), y, "numpy", (0, 1)
    )
    sg.check_grads(forward, (x, kernel, strides, padding, dilations))

    seed = sample(*y.shape, seed=2)
    d_x, _ = forward.vjp(x, kernel, strides, padding, dilations)[1](seed)
    args = seed, kernel, strides, padding, space, dilations
    sg.check_grads(agrees(getattr(nn, f"{name}_transpose"), args, d_x, "numpy", (0, 1)), args)


@each_geometry
@pytest.mark.parametrize(("function", "reduce"), [(nn.max_pool, np.max), (nn.avg_pool, np.mean)])
def test_pooling(function, reduce, geometry):
    space, size, strides, padding, _ = geometry
    args = sample(2, *space, 3, high=0), size, strides, padding
    sg.check_grads(agrees(function, args, definitions.pool(reduce, *args), "numpy"), args)


def layered(x, kernel, strides):
    return np.sum(np.sin(nn.conv(x, kernel, strides, "same")))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_compiled_convolution_past_the_edges_of_its_tiles_and_threads(dtype):
    ours, reference = (
        sg.value_and_grad(sg.differentiate(layered, target=target, threads=3), (0, 1))
        for target in ("cpu", "numpy")
    )
    for batch, side, channels, filters, stride in [
        (5, 23, 17, 70, 1),
        (7, 30, 5, 33, 4),
        (5, 6, 300, 7, 2),
        (5, 5, 5, 5, 1),
    ]:
        x, kernel = sample(batch, side, side, channels), sample(3, 3, channels, filters) / channels
        args = x.astype(dtype), kernel.astype(dtype), stride
        for got, wanted in zip(ours(*args)[1], reference(x, kernel, stride)[1], strict=True):
            assert got.dtype == dtype
            assert_close(got, wanted, 1e-5 if dtype == np.float32 else 1e-12)


@pytest.mark.parametrize(("batch", "channels", "filters"), [(0, 2, 2), (2, 0, 2), (2, 2, 0)])
def test_empty_axes(batch, channels, filters, target):
    args = sample(batch, 5, channels), sample(2, channels, filters), 1
    value, gradients = sg.differentiate(layered, wrt=(0, 1), target=target).value_and_grad(*args)
    assert value == 0
    assert [each.shape for each in gradients] == [each.shape for each in args[:2]]
    assert not any(each.any() for each in gradients)


def test_an_infinity_outside_the_windows_that_count_contributes_nothing(target):
    def first(x, kernel):
        return nn.conv(x, kernel)[0, 0, 0]

    x, kernel = sample(1, 6, 1), sample(2, 1, 2)
    x[0, 4] = kernel[1, 0, 1] = np.inf
    d_x, d_kernel = sg.differentiate(first, wrt=(0, 1), target=target).grad(x, kernel)
    assert d_x.ravel().tolist() == [*kernel[:, 0, 0], 0, 0, 0, 0]
    assert d_kernel[:, 0].tolist() == [[x[0, 0, 0], 0], [x[0, 1, 0], 0]]


def test_per_example_gradients(target):
    x, kernel = sample(6, 1, 9, 9, 5), sample(3, 3, 5, 6)
    gradient = sg.differentiate(layered, wrt=1, target=target).grad
    assert_close(
        sg.vmap(gradient, (0, None, None))(x, kernel, 1), [gradient(each, kernel, 1) for each in x]
    )


def test_max_pooling_follows_the_first_of_equals_and_never_the_padding(target):
    def total(x):
        return nn.max_pool(x, 3, 2, "same").sum() + 10 * nn.global_max_pool(x).sum()

    gradient = sg.differentiate(total, target=target).grad
    for value in (0.0, -np.inf):
        assert gradient(np.full((1, 3, 3, 1), value)).ravel().tolist() == [
            11,
            1,
            0,
            1,
            1,
            0,
            0,
            0,
            0,
        ]
    x = np.array([1, np.nan, 2, 3]).reshape(1, 4, 1)
    pooled = sg.differentiate(nn.max_pool, target=target)(x, 2)
    np.testing.assert_array_equal(pooled.ravel(), [np.nan, 3])


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("size", [(7, 2), (1, 9), (3, 5)])
def test_resizing_is_interpolation_along_each_axis(size, align_corners):
    x = expected = sample(2, 3, 5, 2)
    for axis, new in enumerate(size, 1):
        old = x.shape[axis]
        centres = (np.arange(new) + 0.5) * old / new - 0.5
        places = np.linspace(0, old - 1, new) if align_corners else centres
        expected = np.apply_along_axis(
            lambda line, places=places: np.interp(places, range(len(line)), line), axis, expected
        )
    args = x, size, align_corners
    sg.check_grads(agrees(nn.resize_bilinear, args, expected, "numpy"), args)


def test_space_to_batch_and_back(target):
    x, block, pads = sample(2, 5, 4, 3), (2, 3), ((1, 0), (0, 2))
    padded = np.pad(x, ((0, 0), *pads, (0, 0)))
    expected = np.concatenate([padded[:, i::2, j::3] for i, j in np.ndindex(block)])
    agrees(nn.space_to_batch, (x, block, pads), expected, target)
    agrees(nn.batch_to_space, (expected, [2, 3], np.array(pads)), x, target)


def test_upsampling_and_padding():
    x = sample(2, 3, 2, 2)
    agrees(nn.upsample, (x, (2, 3)), x.repeat(2, 1).repeat(3, 2), "numpy")
    agrees(nn.zero_pad, (x, [(1, 0), (2, 3)]), np.pad(x, ((0, 0), (1, 0), (2, 3), (0, 0))), "numpy")


@pytest.mark.parametrize(
    ("size", "stride", "padding", "length"),
    [(3, 2, "valid", 9), (2, 3, "valid", 12), (3, 2, "same", 8)],
)
def test_a_transposed_convolution_has_the_size_that_keras_gives(size, stride, padding, length):
    assert (
        nn.conv_transpose(sample(1, 4, 1), sample(size, 1, 1), stride, padding).shape[1] == length
    )
