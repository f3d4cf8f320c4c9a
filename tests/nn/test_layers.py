import numpy as np
import pytest
from scipy import special
from support.checker import assert_close, sample
from support.nn.layer_cases import cubes, layers

import s2sgrad as sg
from s2sgrad import nn
from s2sgrad.core.conforming import float_leaves


@pytest.mark.parametrize("name", layers(np.float64))
def test_every_layer_to_second_order_in_both_modes(name):
    args = layers(np.float64)[name], sample(2, 6, 3)
    f = sg.differentiate(cubes, wrt=(0, 1), target="numpy")
    assert_close(f(*args), cubes(*args))
    if name == "LayerNorm":  # Its epsilon has a slope, which the gradient leaves out.
        f = f.with_options(wrt=1)
    sg.check_grads(f, args)


@pytest.mark.parametrize("name", layers(np.float32))
def test_compiled_layers_stay_in_float32(name):
    args = layers(np.float32)[name], sample(5, 6, 3).astype(np.float32)
    ours, reference = (
        sg.differentiate(cubes, target=target).value_and_grad(*args) for target in ("cpu", "numpy")
    )
    assert type(ours[1]) is type(args[0])
    assert {x.dtype.name for x in float_leaves(ours) if type(x) is not float} == {"float32"}
    assert cubes(*args).dtype == np.float32
    assert_close(ours, reference, 1e-4)


def test_running_statistics_and_settings_get_no_gradient(target):
    def loss(layer, x):
        return np.sum(layer.updated(x)(x) ** 3 + layer(x) ** 3 + layer(x, training=True) ** 3)

    layer = nn.BatchNorm(sample(3), sample(3, seed=1), sample(3, seed=2), 1 + sample(3) ** 2)
    gradient = sg.differentiate(loss, target=target).grad(layer, sample(5, 3))
    assert gradient.scale.all()
    assert not np.any([*gradient.mean, *gradient.variance, gradient.momentum, gradient.epsilon])


def test_a_sequence_trains_its_batch_norms():
    x, norm = sample(8, 3), nn.BatchNorm.init(None, 3, momentum=0.5, dtype=np.float64)
    model = nn.Sequential((np.exp, nn.Sequential([norm])))
    assert_close(model(x, training=True).mean(0) + 1, np.ones(3))
    for advance in (model.updated, sg.differentiate(lambda x: model.updated(x), target="numpy")):
        (seen,) = advance(x).layers[1].layers
        assert_close(
            (seen.mean, seen.variance), (np.exp(x).mean(0) / 2, (1 + np.exp(x).var(0)) / 2)
        )
    assert not norm.mean.any()


def test_a_layer_can_be_drawn_inside_compiled_code():
    def draw(rng):
        return nn.Conv.init(rng, (2, 2), 3, 5), nn.LSTMCell.init(rng, 2, 3)

    drawn = sg.differentiate(draw, target="numpy")(np.random.default_rng(0))
    assert_close(drawn, draw(np.random.default_rng(0)), 1e-6)
    assert_close(drawn[1].recurrent_kernel @ drawn[1].recurrent_kernel.T, np.eye(3), 1e-6)


def test_any_cell_runs_under_rnn(target):
    def running_sum(xs):
        outputs, last = nn.RNN(lambda x, state: (state[:, :1], state + x))(xs, xs[:, 0] * 0)
        return outputs.sum() + last.sum()

    gradient = sg.differentiate(running_sum, target=target).grad(sample(1, 5, 2))
    assert gradient[0].T.tolist() == [[5, 4, 3, 2, 1], [1] * 5]


def normal_density(x):
    return np.exp(-x * x / 2) / np.sqrt(2 * np.pi)


@pytest.mark.parametrize(
    ("function", "value", "slope"),
    [
        (nn.relu, lambda x: np.maximum(x, 0), lambda x: (x > 0) * 1.0),
        (nn.sigmoid, special.expit, lambda x: special.expit(x) * special.expit(-x)),
        (nn.softplus, lambda x: -special.log_expit(-x), special.expit),
        (nn.gelu, lambda x: x * special.ndtr(x), lambda x: special.ndtr(x) + x * normal_density(x)),
    ],
)
def test_activations_far_from_zero(function, value, slope, target):
    x = np.array([-1e4, -30, -1, 0, 1, 30, 1e4])
    got = sg.differentiate(function, target=target).jvp(x, np.ones(7))
    np.testing.assert_allclose(got, (value(x), slope(x)), 1e-12, 1e-300)
    assert sg.differentiate(function, target="numpy").grad(1.0) == pytest.approx(slope(1.0))


def test_log_softmax_of_an_infinite_logit_differs_from_scipys(target):
    def both(x):
        return nn.log_softmax(x), special.log_softmax(x)

    ours, scipys = sg.differentiate(both, target=target)(np.array([np.inf, 0.0]))
    np.testing.assert_array_equal(ours, [np.nan, np.nan])
    np.testing.assert_array_equal(scipys, [np.nan, -np.inf])


def test_softmax_of_huge_and_masked_logits(target):
    x = np.array([[1e4, 1e4, -np.inf], [-1e4, 0, 0]])
    f = sg.differentiate(lambda x: nn.log_softmax(x)[:, 0].sum(), target=target)
    assert f.grad(x).tolist() == [[0.5, -0.5, 0], [1, -0.5, -0.5]]
    assert nn.softmax(x, 0).tolist() == [[1, 1, 0], [0, 0, 1]]


def test_small_integers_do_not_wrap_around():
    x = np.array([[3, 250], [7, 1]], np.uint8)
    for function in (nn.softmax, nn.log_softmax, lambda a: nn.batch_norm(a, None, None, x[0])):
        np.testing.assert_allclose(function(x), function(x.astype(np.float32)))


def test_vmap_shares_the_settings_of_stacked_layers(target):
    rng = np.random.default_rng(0)
    layers = [nn.Conv.init(rng, (3,), 2, 4, strides=2) for _ in range(3)]
    stacked, x = sg.tree_map(lambda *each: np.stack(each), *layers), rng.normal(size=(2, 9, 2))
    apply = sg.differentiate(lambda layer, x: layer(x), target=target)
    expected = [layer(x) for layer in layers]
    np.testing.assert_allclose(sg.vmap(apply, (0, None))(stacked, x), expected)


def test_a_block_with_an_updated_method_is_told_of_training(target):
    class Block:
        def __call__(self, x, training):
            return x * (2.0 if training else 1.0)

        def updated(self, x):
            return self

    model = nn.Sequential([Block()])
    assert sg.differentiate(lambda x: model(x, True), target=target).grad(1.0) == 2.0
