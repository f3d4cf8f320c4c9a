"""Checks the tables of known values.

A table is a JSON object with a `dtype` and a list of `cases`. A case has:

  program     a key of PROGRAMS
  inputs      its arguments, by name
  options     its remaining arguments, which are declared `static`
  cotangent   what to pull back; ones if absent
  output      what the program returns
  gradients   by input; only the inputs and fields that are listed are compared
  tolerance   `rtol` and `atol`; shapes and dtypes must match exactly
  source      who is to be credited; `published` lists the values that the source states
  departure   where and why the case differs from its source; `note` holds lesser remarks

An array is {"shape", "data"}, flat in C order, or {"shape", "repeat"} for values that cycle; it
has the table's dtype unless it names one. A list is a tuple, {"class": NAME, ...} is a layer of
s2sgrad.nn, and {"function": "np.tanh"} is a function.
"""

import functools
import inspect
import json

import numpy as np

import s2sgrad as sg
from s2sgrad import nn
from support.conformance import behaviours


def conv(x, kernel, strides, padding, dilations):
    return nn.conv(x, kernel, strides, padding, dilations)


def conv_transpose(x, kernel, strides, padding, output_size):
    return nn.conv_transpose(x, kernel, strides, padding, output_size)


def depthwise_conv(x, kernel, strides, padding, dilations):
    return nn.depthwise_conv(x, kernel, strides, padding, dilations)


def depthwise_conv_transpose(x, kernel, strides, padding, output_size):
    return nn.depthwise_conv_transpose(x, kernel, strides, padding, output_size)


def separable_conv(x, depthwise, pointwise, strides, padding):
    return nn.separable_conv(x, depthwise, pointwise, strides, padding)


def batch_norm(x, scale, offset, mean, variance, axis, epsilon):
    return nn.batch_norm(x, scale, offset, mean, variance, axis, epsilon)


def layer_norm(x, scale, offset, axis, epsilon):
    return nn.layer_norm(x, scale, offset, axis, epsilon)


def last_cell_sum(layer, x, state):
    _, (_, cell) = layer(x, state)
    return cell.sum()


def shared_gate_recurrence(w, u, b, xs):
    states = np.zeros_like(xs)
    h = np.zeros_like(xs[0])
    for t in range(len(xs)):
        z = nn.sigmoid(xs[t] @ w[0] + h @ u[0] + b[0])
        r = nn.sigmoid(xs[t] @ w[1] + h @ u[1] + b[1])
        h = (1 - z) * (h + np.tanh(xs[t] @ w[2] + (r * h) @ u[2] + b[2]))
        states[t] = h
    return states


def matmul(x, w, transpose_x, transpose_w):
    return (x.T if transpose_x else x) @ (w.T if transpose_w else w)


def slice_like(x, like):
    depth, height, width = like.shape
    return x[1 : 1 + depth, 1 : 1 + height, 1 : 1 + width]


PROGRAMS = {
    # Layers
    "layer": lambda layer, x: layer(x),
    "layer_sum": lambda layer, x: layer(x).sum(),
    "layer_squares": lambda layer, x: (layer(x) ** 2).sum(),
    "training": lambda layer, x: layer(x, training=True),
    "training_squares": lambda layer, x: (layer(x, training=True) ** 2).sum(),
    "updated": lambda layer, x: layer.updated(x)(x),
    "stateful": lambda layer, x, state: layer(x, state),
    "last_cell_sum": last_cell_sum,
    "make_dense": lambda kernel, bias: nn.Dense(kernel, bias),
    # The functions of s2sgrad.nn
    "conv": conv,
    "conv_transpose": conv_transpose,
    "depthwise_conv": depthwise_conv,
    "depthwise_conv_transpose": depthwise_conv_transpose,
    "separable_conv": separable_conv,
    "max_pool": lambda x, size, strides, padding: nn.max_pool(x, size, strides, padding),
    "avg_pool": lambda x, size, strides, padding: nn.avg_pool(x, size, strides, padding),
    "global_max_pool": lambda x: nn.global_max_pool(x),
    "global_avg_pool": lambda x: nn.global_avg_pool(x),
    "zero_pad": lambda x, padding: nn.zero_pad(x, padding),
    "upsample": lambda x, size: nn.upsample(x, size),
    "resize_bilinear": lambda x, size, align_corners: nn.resize_bilinear(x, size, align_corners),
    "space_to_batch": lambda x, block_shape, paddings: nn.space_to_batch(x, block_shape, paddings),
    "batch_to_space": lambda x, block_shape, crops: nn.batch_to_space(x, block_shape, crops),
    "batch_norm": batch_norm,
    "layer_norm": layer_norm,
    "relu": lambda x: nn.relu(x),
    "sigmoid": lambda x: nn.sigmoid(x),
    "softplus": lambda x: nn.softplus(x),
    "gelu": lambda x: nn.gelu(x),
    "softmax": lambda x, axis: nn.softmax(x, axis),
    "log_softmax": lambda x, axis: nn.log_softmax(x, axis),
    # NumPy
    "identity": lambda x: x,
    "square_plus": lambda x, b: x * x + b,
    "plus_diagonal": lambda x, b, w: x * b + b * np.diag(w),
    "add_n": lambda x: sum([x, x]),
    "mean": lambda x, axis: np.mean(x, axis=axis),
    "max": lambda x, axis: np.max(x, axis=axis),
    "maximum": lambda x, y: np.maximum(x, y),
    "tanh": lambda x: np.tanh(x),
    "sqrt": lambda x: np.sqrt(x),
    "concatenate": lambda parts, axis: np.concatenate(parts, axis=axis),
    "concatenate_xyx": lambda x, y: np.concatenate((x, y, x)),
    "expand_dims": lambda x, axis: np.expand_dims(x, axis),
    "squeeze": lambda x, axis: np.squeeze(x, axis),
    "reshape": lambda x, shape: x.reshape(shape),
    "pad": lambda x, widths: np.pad(x, widths),
    "full": lambda x, shape: np.full(shape, x),
    "tile": lambda x, reps: np.tile(x, reps),
    "slice_like": slice_like,
    "matmul": matmul,
    "shared_gate_recurrence": shared_gate_recurrence,
}


def is_array(spec):
    return isinstance(spec, dict) and ("data" in spec or "repeat" in spec)


def decode(spec, dtype):
    """The Python value that a piece of a table stands for."""
    if isinstance(spec, list):
        return tuple(decode(item, dtype) for item in spec)
    if not isinstance(spec, dict):
        return spec
    if is_array(spec):
        dtype = spec.get("dtype", dtype)
        if "repeat" in spec:
            return np.resize(np.array(spec["repeat"], dtype), spec["shape"])
        return np.array(spec["data"], dtype).reshape(spec["shape"])[()]
    if "class" in spec:
        fields = {name: decode(item, dtype) for name, item in spec.items() if name != "class"}
        return getattr(nn, spec["class"])(**fields)
    module, name = spec["function"].split(".")
    return getattr({"np": np, "nn": nn}[module], name)


def ones_like(spec):
    if is_array(spec):
        return {"shape": spec["shape"], "repeat": [1]}
    return [ones_like(item) for item in spec]


def compare(where, got, spec, dtype, rtol=0.0, atol=0.0):
    """Compare every array in `spec` with the part of `got` that is in the same place."""
    if is_array(spec):
        behaviours.close(got, decode(spec, dtype), where, rtol, atol)
    elif isinstance(spec, list) and any(isinstance(item, dict) for item in spec):
        if len(got) != len(spec):
            raise AssertionError(f"{where} has {len(got)} items, expected {len(spec)}")
        for index, item in enumerate(spec):
            compare(f"{where}[{index}]", got[index], item, dtype, rtol, atol)
    elif isinstance(spec, dict) and ("class" in spec or "function" not in spec):
        for name in sorted(spec.keys() - {"class"}):
            compare(f"{where}.{name}", getattr(got, name), spec[name], dtype, rtol, atol)


def run_case(case, dtype):
    program = PROGRAMS[case["program"]]
    options = case.get("options", {})
    named = {name: decode(spec, dtype) for name, spec in (case["inputs"] | options).items()}
    args = inspect.signature(program).bind(**named).args
    check = functools.partial(compare, dtype=dtype, **case["tolerance"])

    check("output under plain Python", program(*args), case["output"])
    function = sg.differentiate(program, static=tuple(options))
    wrt = tuple(case.get("gradients", ()))
    if not wrt:
        value, gradients = function(*args), ()
    elif "cotangent" not in case and is_array(case["output"]) and not case["output"]["shape"]:
        value, gradients = function(*args), sg.grad(function, wrt=wrt)(*args)
    else:
        value, pullback = sg.vjp(function, wrt=wrt)(*args)
        gradients = pullback(decode(case.get("cotangent") or ones_like(case["output"]), dtype))
    check("output", value, case["output"])
    for name, gradient in zip(wrt, gradients, strict=True):
        check(f"gradient of {name}", gradient, case["gradients"][name])
    for name, spec in case["inputs"].items():
        compare(f"after the call, argument {name}", named[name], spec, dtype)


def table_checks(folder):
    for path in sorted(folder.glob("*.json")):
        table = json.loads(path.read_text(encoding="utf-8"))
        for case in table["cases"]:
            yield f"{path.stem}/{case['name']}", functools.partial(run_case, case, table["dtype"])
