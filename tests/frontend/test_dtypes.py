"""Every operator and ufunc on every dtype, as arrays and as scalars."""

import numpy as np
import pytest
from support.checker import module_from

import s2sgrad as sg

ANY = [
    "a + b",
    "a * b",
    "a < b",
    "a == b",
    "a / b",
    "abs(a)",
    "np.maximum(a, b)",
    "np.minimum(a, 1)",
]
ANY += [
    "np.where(a, b, 0)",
    "np.logical_or(a, b)",
    "np.logical_not(a)",
    "np.isfinite(a)",
    "a * 0.5",
]
NUMERIC = ["a - b", "-a", "a // b", "a % b", "a**3", "np.sign(a)", "np.fmod(a, b)", "np.floor(a)"]
BITS = ["a & b", "a | b", "a ^ b", "~a"]
SHIFTS = ["a << 3", "a >> 1", "a << b", "a >> b", "a ** (b & 7)", "np.sum(a)", "np.max(a)"]
OPERATIONS = {
    "b": ANY + BITS,
    "f": ANY + NUMERIC,
    **dict.fromkeys("iu", ANY + NUMERIC + BITS + SHIFTS),
}


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int32", "int64", "uint64", "float32"])
def test_values_and_dtypes_are_numpys(dtype, tmp_path, target):
    dtype = np.dtype(dtype)
    source = f"import numpy as np\ndef f(a, b):\n    return {', '.join(OPERATIONS[dtype.kind])}\n"
    f = module_from(tmp_path / "operations.py", source).f
    low, high = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else (-9, 9)
    a = np.array([0, 1, 7, 100, low, high, high - 3, low + 5], dtype)
    b = np.array([3, 0, 2, 70, 5, 9, 0, 3], dtype)
    compiled = sg.differentiate(f, target=target)
    for operands in [(a, b), *zip(a, b, strict=True)]:
        with np.errstate(all="ignore"):
            expected = f(*operands)
        for text, got, wanted in zip(
            OPERATIONS[dtype.kind], compiled(*operands), expected, strict=True
        ):
            np.testing.assert_array_equal(got, wanted, strict=True, err_msg=text)


def test_converting_an_array_of_the_other_byte_order_copies_it():
    def overwrite(a):
        np.asarray(a, dtype=np.float64)[0] = 9.0

    compiled, native = sg.differentiate(overwrite), np.zeros(8)
    swapped = native.astype(native.dtype.newbyteorder())
    compiled(native), compiled(native), compiled(swapped)
    assert (native[0], swapped[0]) == (9, 0)


def test_none_among_floats_is_nan():
    def with_gaps(x):
        table = np.array([[x[0], None], [None, x[1]]], dtype=float)
        return np.nansum(table**2) + np.isnan(np.asarray(None, dtype="float"))

    value, gradient = sg.value_and_grad(with_gaps)(np.array([1.0, 2.0]))
    assert (value, list(gradient)) == (6, [2, 4])


@pytest.mark.parametrize("item", [None, "text"])
def test_an_array_may_hold_objects(item):
    def counted(x):
        return x * np.array([[item] * 2]).size if x > 0 else x

    slope = sg.grad(counted)
    assert (slope(-1.0), slope(1.0)) == (1, 2)
