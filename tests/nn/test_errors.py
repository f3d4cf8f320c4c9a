import numpy as np
import pytest

import s2sgrad as sg
from s2sgrad import nn

ones = np.ones
IMAGES, SERIES, KERNEL = ones((2, 6, 7, 3)), ones((2, 6, 5)), ones((3, 3, 3, 8))
GRU = nn.GRUCell(ones((5, 6)), ones((2, 6)), ones((2, 6)))
LSTM = nn.LSTMCell(ones((5, 8)), ones((2, 8)), ones(8))

# What is called, its arguments, and what the message holds besides the input's shape.
CASES = [
    (nn.conv, (IMAGES, ones((3, 3, 5, 8))), "conv: ", "3 channels", "(3, 3, 5, 8)"),
    (nn.Conv(ones((3, 3, 9, 8))), (ones((2, 6, 7, 5)),), "Conv: ", "takes 9", "(3, 3, 9, 8)"),
    (nn.Conv(KERNEL), (SERIES,), "Conv: ", "as many axes", "(3, 3, 3, 8)"),
    (nn.Conv(ones((3, 8))), (ones((2, 3)),), "Conv: ", "1 to 3 spatial axes", "(3, 8)"),
    (nn.Conv(KERNEL, padding="full"), (IMAGES,), "Conv: ", "'full'", "(3, 3, 3, 8)"),
    (nn.Conv(KERNEL, strides=(1, 1, 1)), (IMAGES,), "Conv: ", "strides=(1, 1, 1)"),
    (nn.Conv(KERNEL, strides=0), (IMAGES,), "Conv: ", "positive integers"),
    (nn.Conv(KERNEL, strides=1.5), (IMAGES,), "Conv: ", "positive integers"),
    (nn.Conv(KERNEL, dilations=3), (IMAGES,), "Conv: ", "no whole window"),
    (nn.Conv(KERNEL, ones(7)), (IMAGES,), "Conv: ", "bias (7,)", "(2, 4, 5, 8)"),
    (nn.ConvTranspose(KERNEL), (IMAGES,), "ConvTranspose: ", "takes 8", "(3, 3, 3, 8)"),
    (
        nn.conv_transpose,
        (SERIES, ones((2, 1, 5)), 2, "same", 9),
        "conv_transpose: ",
        "(9,)",
        "(5,)",
    ),
    (nn.DepthwiseConv(ones((2, 4, 1))), (SERIES,), "DepthwiseConv: ", "(2, 4, 1)"),
    (nn.depthwise_conv_transpose, (SERIES, ones((2, 5, 2))), "depthwise_conv_transpose: ", "10"),
    (nn.SeparableConv(ones((2, 5, 2)), ones((1, 5, 1))), (SERIES,), "SeparableConv: ", "(1, 5, 1)"),
    (nn.MaxPool((2, 2)), (SERIES,), "MaxPool: ", "(2, 2)"),
    (nn.AvgPool(7), (IMAGES,), "AvgPool: ", "(7, 7)"),
    (nn.GlobalMaxPool(), (ones((2, 3)),), "GlobalMaxPool: ", "spatial"),
    (nn.ZeroPadding((1, 2)), (IMAGES,), "ZeroPadding: ", "(1, 2)"),
    (nn.zero_pad, (SERIES, [(1, -2)]), "zero_pad: ", "negative"),
    (nn.UpSampling((2, 2)), (SERIES,), "UpSampling: ", "(2, 2)"),
    (nn.space_to_batch, (IMAGES, (2, 2), 0), "space_to_batch: ", "does not divide"),
    (nn.batch_to_space, (IMAGES, (2, 2), 0), "batch_to_space: ", "no multiple"),
    (nn.batch_to_space, (SERIES, 2, 7), "batch_to_space: ", "crops=7"),
    (nn.Dense(ones((6, 2))), (SERIES,), "Dense: ", "(6, 2)"),
    (nn.Dense(ones((3, 5, 2))), (SERIES,), "Dense: ", "batch sizes", "(3, 5, 2)"),
    (nn.Reshape((7, -1)), (SERIES,), "Reshape: ", "(7, -1)"),
    (nn.BatchNorm.init(None, 6), (SERIES,), "BatchNorm: ", "(6,)"),
    (nn.LayerNorm.init(None, 5, axis=3), (SERIES,), "LayerNorm: ", "no axis 3"),
    (nn.Embedding(ones((5, 2))), (np.array([0, 5]),), "Embedding: ", "index 5", "(5, 2)"),
    (nn.Embedding(ones((5, 2))), (np.array([-1, 2]),), "Embedding: ", "index -1", "(5, 2)"),
    (nn.Embedding(ones((5, 2))), (ones(2),), "Embedding: ", "integers"),
    (nn.RNN(GRU), (ones((2, 5)),), "RNN: ", "(5, 6)"),
    (nn.RNN(GRU), (ones((2, 3, 6)),), "RNN: ", "GRUCell", "(5, 6)"),
    (GRU, (ones((3, 5)), ones((3, 4))), "GRUCell: ", "state (3, 4)"),
    (LSTM, (ones((2, 5)), ones((2, 2))), "LSTMCell: ", "pair"),
    (nn.RNN(np.add), (SERIES,), "RNN: ", "pass a state"),
]


def call(function, *args):
    return function(*args)


@pytest.mark.parametrize("case", CASES, ids=lambda case: "".join(case[2:4]))
def test_the_message_names_the_layer_and_both_shapes(case, target):
    function, args, *parts = case
    messages = []
    for caller in (call, sg.differentiate(call, target=target)):
        with pytest.raises(IndexError if "Embedding" in parts[0] else ValueError) as error:
            caller(function, *args)
        messages.append(str(error.value))
    assert messages[0] == messages[1]
    assert all(each in messages[0] for each in (*parts, str(args[0].shape)))
    assert "return function(*args)" in error.value.__notes__[0]
