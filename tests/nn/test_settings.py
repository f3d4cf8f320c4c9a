"""Only a layer's parameters are leaves to `tree_map` and `ravel`."""

import numpy as np
import pytest
from support.checker import assert_close, sample

import s2sgrad as sg
from s2sgrad import nn

RNG = np.random.default_rng(0)


def model(seed=0):
    batch = nn.BatchNorm.init(RNG, 3, dtype=float, momentum=0.5).updated(sample(8, 3, seed=seed))
    return nn.Sequential([batch, nn.LayerNorm(sample(3, seed=seed), np.zeros(3))])


def decayed(layers):
    return sg.tree_map(lambda p: 0.5 * p, layers)


@pytest.mark.parametrize("decay", [decayed, sg.differentiate(decayed, target="numpy")])
def test_weight_decay_leaves_settings_and_statistics_alone(decay):
    old = model()
    batch, layer = decay(old).layers
    assert (batch.epsilon, batch.momentum, layer.epsilon) == (1e-3, 0.5, 1e-3)
    assert_close((batch.mean, batch.variance), (old.layers[0].mean, old.layers[0].variance))
    assert_close((batch.scale, layer.scale), (np.full(3, 0.5), old.layers[1].scale / 2))


def test_ravel_has_only_parameters():
    gradient = sg.grad(sg.differentiate(lambda m, x: m(x).sum(), target="numpy"))
    assert sg.ravel(model())[0].shape == sg.ravel(gradient(model(), sample(5, 3)))[0].shape == (12,)


def test_statistics_can_be_stacked_for_an_ensemble():
    members, x = [model(seed) for seed in range(5)], sample(7, 3)
    stacked = sg.tree_map(lambda *parts: np.stack(parts), *members, statistics=True)
    apply = sg.vmap(sg.differentiate(lambda m, x: m(x), target="numpy"), (0, None))
    assert_close(apply(stacked, x), [each(x) for each in members])
