"""Masked arrays, `np.matrix`, and functions of the layout in memory."""

import numpy as np

from support.library.rows import row

ma = np.ma


def functions(names):
    return tuple(getattr(ma, name) for name in names.split())


def parts(result):
    return ma.getdata(result), ma.getmaskarray(result)


def hidden(x):
    return ma.masked_less(x, -0.5)


def each_on(names, make_arguments, *shapes):
    """A row that calls each function on `make_arguments(*inputs)`."""
    chosen = functions(names)

    def call(*inputs):
        arguments = make_arguments(*inputs)
        return [parts(function(*arguments)) for function in chosen]

    return row(chosen, *shapes, call=call)


def made(x):
    arrays = ma.array(x, mask=x > 0), ma.masked_array(x), ma.asarray(x), ma.asanyarray(x)
    blank = ma.zeros(2) + x[0], ma.ones(2), ma.empty(0), ma.masked_all(0)
    return [parts(each) for each in (*arrays, *blank, ma.concatenate([hidden(x), x]))]


def by_condition(x):
    whole = np.floor(3 * x)
    return [
        parts(each)
        for each in (
            *(ma.masked_where(x > 0, x), ma.masked_invalid(np.where(x > 0, np.nan, x))),
            *(ma.masked_inside(x, 0.5, 0), ma.masked_outside(x, 0, 0.5)),
            *(ma.masked_values(whole, 1) * x, ma.where(hidden(x) > 0, x, ma.masked)),
        )
    ]


def taken_apart(x):
    a = hidden(x)
    return ma.getmask(a).any(), ma.is_masked(a), ma.isMaskedArray(a), ma.filled(a), ma.compressed(a)


def rearranged(x):
    a = hidden(x)
    results = ma.copy(a), ma.diagonal(a), ma.ravel(a), ma.repeat(a, 2), ma.reshape(a, -1)
    return [parts(each) for each in (*results, ma.swapaxes(a, 0, 1), ma.transpose(a))]


def matrices(x, y):
    return (np.matrix(x).T * np.asmatrix(y).T).A


def in_step(x):
    return sum(a * b for a, b in np.nditer([np.require(x, float, "C"), x[0]], order="C"))


ROWS = [
    each_on("absolute fabs negative conjugate ceil floor logical_not", lambda x: [hidden(x)], "n"),
    each_on("exp sin cos tan sinh cosh tanh arctan arcsinh", lambda x: [hidden(x)], "n"),
    each_on("sqrt log log2 log10 arcsin arccos arccosh arctanh", lambda x: [hidden(2 * x)], "n"),
    each_on("add subtract multiply arctan2 hypot", lambda x, y: [x, hidden(y)], "mn", "n"),
    each_on("divide floor_divide remainder fmod power", lambda x, y: [hidden(x), y], "n", "n"),
    each_on("maximum minimum dot", lambda x, y: [hidden(x), y[::-1] / 2], "33", "33"),
    each_on("equal not_equal less less_equal greater greater_equal", lambda x: [hidden(x), 0], "n"),
    each_on(
        "logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor",
        lambda x: [hidden(x) > 0, x < 0.5],
        "n",
    ),
    each_on("sum prod cumsum cumprod all any count", lambda x: [hidden(x), 0], "mn"),
    each_on("min max argmin argmax", lambda x: [hidden(x), 0], "mn"),
    each_on("mean var std", lambda x: [hidden(x), 0], "56"),
    each_on("median", lambda x: [hidden(x)], "6"),
    each_on("masked_less masked_less_equal masked_equal", lambda x: [x, 0.1], "n"),
    each_on("masked_greater masked_greater_equal masked_not_equal", lambda x: [x, 0.1], "n"),
    row(
        functions("array MaskedArray asarray asanyarray zeros ones empty masked_all concatenate"),
        call=made,
    ),
    row(
        functions("masked_where masked_invalid masked_inside masked_outside masked_values where"),
        call=by_condition,
    ),
    row(
        functions("getmask getmaskarray getdata is_masked isMaskedArray filled compressed"),
        call=taken_apart,
    ),
    row(functions("copy diagonal ravel repeat reshape swapaxes transpose"), "mn", call=rearranged),
    row((np.matrix, np.asmatrix), "mn", "m", call=matrices),
    row((np.nditer, np.require), "mn", call=in_step),
]
