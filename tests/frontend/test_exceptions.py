import numpy as np
import pytest
from support.checker import sample

import s2sgrad as sg


class DivergedError(Exception):
    def __init__(self, step, reason):
        super().__init__(f"{reason} at step {step}")


def diverges(x):
    for step in range(len(x)):
        if step == 3:
            raise DivergedError(step, "too large")
    return x[0]


def formats(x):
    if x[0] < 10:
        raise ValueError(f"{{x}} has {len(x)} values, from {x[0]:.2f}")
    return x[0]


def asserts(x):
    assert len(x) == 2, "two are needed"
    return x[0]


def ignores_a_bad_read(x):
    _ = x[len(x)]
    return x[0]


def never_assigns(x):
    if x[0] > 10:
        y = 1.0
    return y


def forever(x):
    return forever(x) + x[0]


def too_deep(x, n=10**6):
    return x[0] if n == 0 else too_deep(x, n - 1)


@pytest.mark.parametrize(
    ("function", "has_pythons_message"),
    [
        (diverges, True),
        (formats, True),
        (asserts, False),
        (ignores_a_bad_read, False),
        (never_assigns, True),
        (forever, False),
        (too_deep, False),
        (lambda x: x[0] * (1 // (len(x) - 6)), True),
        (lambda x: x[0] * int(x[1] * np.nan), False),
        (lambda x: x[0] * int(x[1] * np.inf), False),
        (lambda x: x[x[0]], False),
        (lambda x: np.zeros(5 - len(x)).sum(), True),
        (lambda x: x[:: len(x) - 6].sum(), True),
        (lambda x: x[0] + None, False),
    ],
)
def test_the_exception_is_pythons(function, has_pythons_message, target):
    with pytest.raises(Exception) as expected:
        function(sample(6))
    f = sg.differentiate(function, target=target)
    for transformed in (f, f.grad):
        with pytest.raises(expected.type) as actual:
            transformed(sample(6))
        assert not has_pythons_message or str(actual.value) == str(expected.value)


def test_a_derivative_prints_nothing_after_a_loop_that_raises(capsys):
    def f(x):
        total, u = 0.3, np.sin(x)
        for i in range(1, len(x)):
            total += 0.5 * u[0]
            if i == 3:
                raise ValueError("too far")
        print("never")
        return total

    with pytest.raises(ValueError, match="too far"):
        sg.differentiate(f, target="numpy").value_and_grad(np.zeros(5))
    assert not capsys.readouterr().out


def test_a_write_through_a_reshape_is_kept_before_an_error():
    def f(x, m):
        if x[1] < -9:
            x[0] += 1.0
        else:
            m.reshape(-1)[1] += 1.0
            x[:1] -= np.sin(x)[:2]

    m = np.zeros((70, 70))
    with pytest.raises(ValueError, match=r"shape|broadcast"):
        sg.differentiate(f, target="numpy")(np.zeros(70), m)
    assert m.sum() == m[0, 1] == 1
