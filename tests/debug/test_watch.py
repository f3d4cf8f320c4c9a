import functools
import math
import re
from collections import namedtuple
from dataclasses import dataclass

import numpy as np
import pytest
from support.checker import assert_close, sample

import s2sgrad as sg
from s2sgrad import nn


def watched(function, target, *patterns, **options):
    return sg.watch(sg.differentiate(function, target=target, **options), *patterns)


def squash(v, gain):
    inner = gain * v
    return np.tanh(inner)


def recurrence(x, gain, nudges):
    h = x * 1.0 + nudges[0]
    for t in range(1, len(nudges)):
        h = squash(h, gain) + nudges[t]
    return np.sum(h**2)


def test_history_is_the_gradient_by_a_nudge_at_each_assignment(target):
    args = sample(6), 0.9, np.zeros((8, 6))
    report = watched(recurrence, target, "h", r"squash\.inner")(*args)
    expected = sg.grad(sg.differentiate(recurrence, target="numpy"), wrt=2)(*args)
    assert list(report) == ["h", "squash.inner"]
    assert_close(report.history("h"), list(expected))
    assert_close(report.history("squash.inner"), list(expected[:-1] / 0.9))
    assert_close(report["h"], 2 * report.value("h"))
    assert_close(report.value_history("h")[:2], [args[0], np.tanh(0.9 * args[0])])


def halvings(x):
    count = 0
    while x > 1:
        if count % 2:
            odd = x / 2
            x = odd
        else:
            x = x / 2
        count += 1
    return 3 * x


def test_while_and_branches_record_what_ran(target):
    watch = watched(halvings, target, ".*")
    report = watch(20.0)
    assert report.history("x") == [3 / 32, 3 / 16, 3 / 8, 3 / 4, 3 / 2, 3]
    assert report.value_history("odd") == [5, 1.25]
    assert report.value_history("count") == list(range(6))
    assert report["count"] == 0
    with pytest.raises(LookupError, match="no number or array was assigned"):
        watch(1.5)["odd"]


def power(x, n):
    y = x if n == 1 else x * power(x, n - 1)
    return y


def test_recursion(target):
    report = watched(power, target, "y")(2.0, 4)
    assert report.value_history("y") == [2, 4, 8, 16]
    assert report.history("y") == [8, 4, 2, 1]


def summed(x):
    total, weight = 0.0, 3.0
    for each in x:
        term = each * each
        total += weight * term
    return 2 * total


def test_constants_and_terms_of_a_sum_have_gradients(target):
    x = sample(300)
    report = watched(summed, target, "total|weight|term|each")(x)
    assert report.history("total") == [2] * 301
    assert report.history("term") == [6] * 300
    assert_close(report.history("each"), list(12 * x))
    assert_close(report["weight"], 2 * x @ x)


def two_names(x):
    y = x
    tail = x[1:]
    return np.sum(2 * y) + np.sum(5 * tail) + np.sum(sg.probe(x, "p") * 7) + np.sum(11 * x)


def test_a_second_name_has_its_own_share(target):
    report = watched(two_names, target, ".*")(np.ones(3))
    found = {name: report[name].tolist() for name in report}
    assert found == {"x": [20, 25, 25], "y": [2] * 3, "tail": [5] * 2, "p": [7] * 3}


def through_views(x, out):
    row = out[1]
    row += x
    out[1, 0] *= 3
    old, new = x.copy(), np.zeros_like(x)
    for _ in range(3):
        new[:] = old * old
        old, new = new, old
    return np.sum(out**2) + np.sum(row) + np.sum(old)


def test_writes_reach_every_name_as_they_do_unwatched(target):
    args = sample(5), sample(2, 5, seed=1)
    report = watched(through_views, target, ".*")(*args)
    assert_close(args, (sample(5), sample(2, 5, seed=1)))
    f = sg.differentiate(through_views, wrt=(0, 1), target="numpy")
    assert_close((report["x"], report["out"]), f.grad(*args))
    assert_close(report.value("old"), args[0] ** 8)


def shrinking(x):
    total = 0.0
    while len(x):
        total += x.sum()
        x = x[1:] * 2
    return total


def test_shapes_and_dtypes_may_change(target):
    report = watched(shrinking, target, "x")(np.ones(3, np.float32))
    assert [each.tolist() for each in report.history("x")] == [[1, 3, 7], [1, 3], [1], []]
    assert {each.dtype for each in report.history("x")} == {np.dtype(np.float32)}


Pair = namedtuple("Pair", "left right")


@dataclass
class Model:
    layer: nn.Dense
    extras: dict

    def __call__(self, x):
        hidden = self.layer(x)
        return hidden * self.extras["gain"]


def nested(model, x, many):
    pair = Pair(model(x), sum(many))
    z = pair.right * (1 + 2j)
    return pair.left.sum() + (z * z).real


def test_containers_keep_their_structure(target):
    model = Model(nn.Dense(sample(3, 2), sample(2), np.tanh), {"gain": 2.0, "label": "a"})
    args = model, sample(4, 3), [0.1] * 20
    report = watched(nested, target, "model|many|pair|z", r"Model\.hidden")(*args)
    expected = sg.grad(sg.differentiate(nested, target="numpy"), wrt=(0, 2))(*args)
    assert_close((report["model"], report["many"]), expected)
    assert isinstance(report["model"].layer, nn.Dense)
    assert report["model"].extras["label"] == "a"
    assert report["pair"].right == pytest.approx(-12)
    assert report["z"] == pytest.approx(4 - 8j)
    assert (report["Model.hidden"] == 2).all()
    assert re.search(r"model\.extras\['gain'\] .*\n.*many", str(report))


def energy(x):
    stretch = 2 * x
    return stretch**3


def force_squared(x):
    return sg.grad(energy)(x) ** 2


def test_a_variable_inside_an_inner_derivative(target):
    # The force is 6 * stretch**2.
    assert watched(force_squared, target, "energy.stretch")(0.5)["energy.stretch"] == 144


def test_inside_a_jacobian_it_is_refused():
    with pytest.raises(sg.UnsupportedError, match=r"(?s)inside a Jacobian.*stretch = 2"):
        watched(lambda x: sg.jacobian(energy)(x).sum(), "numpy", "energy.stretch")(np.ones(2))


def noisy(x, rng):
    noise = rng.standard_normal()
    print("once")
    root = math.sqrt(x)
    return root * noise


def test_draws_and_prints_happen_once_even_where_a_gradient_is_infinite(target, capsys):
    rng, reference = np.random.default_rng(0), np.random.default_rng(0)
    report = watched(noisy, target, "x|root")(0.0, rng)
    assert (report["root"], report["x"]) == (reference.standard_normal(), math.inf)
    assert rng.random() == reference.random()
    assert capsys.readouterr().out == "once\n"


def with_probes(x):
    for k in range(3):
        x = sg.probe(2 * x, "doubled")
        x = sg.probe(x + 1, f"step {k}")
    w = sg.probe(x * x, "w")
    return w


def test_probes(target):
    report = watched(with_probes, target, "w")(0.0)
    assert list(report) == ["doubled", "step 0", "step 1", "step 2", "w"]
    assert report.history("doubled") == [56, 28, 14]
    assert report.history("w") == [1]


def test_an_unwatched_probe_leaves_no_trace(target):
    def plain(x):
        return np.sum(np.sin(x) * x)

    def probed(x):
        return np.sum(sg.probe(np.sin(x), "it's\n") * x)

    sources = [sg.differentiate(f, target=target).grad.source(sample(9)) for f in (plain, probed)]
    without, with_probe = (re.sub(r"#.*|plain|probed", "", each) for each in sources)
    assert without == with_probe
    assert list(watched(probed, target)(sample(9))) == ["it's\n"]


def test_a_probe_name_used_twice_names_both_lines():
    def twice(x):
        y = sg.probe(x, "p")
        return sg.probe(y, "p")

    with pytest.raises(ValueError, match=r"(?s)'p' is used twice.*y = sg.*return sg"):
        sg.watch(twice)(1.0)


def test_optional_values_and_comprehensions():
    def f(x):
        best = None
        for value in [each * 2 for each in x]:
            best = value if best is None or value > best else best
        return best

    report = watched(f, "numpy", "best|each")(np.array([1.0, 3.0, 2.0, 0.0, 0.5]))
    assert report.value_history("best") == [2, 6, 6, 6, 6]
    assert report.history("each") == [0, 2, 0, 0, 0]


def test_an_integer_is_read_as_grad_reads_it():
    def f(steps, x):
        return x**steps

    assert sg.watch(f, "x", wrt="x")(2, 3)["x"] == 6


def test_a_bound_method():
    model = Model(nn.Dense(np.ones((1, 1))), {"gain": 3.0})

    class Trainer:
        def loss(self, x):
            out = model(x)
            return out.sum()

    assert sg.watch(Trainer().loss, "x", "out")(np.ones(1))["x"] == 3


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: sg.watch(energy, "("), ValueError, "not a regular expression"),
        (lambda: sg.watch(energy, ["x"]), TypeError, "as strings"),
        (lambda: sg.watch(energy, "x")(np.ones(2)), TypeError, "watch needs a scalar result"),
        (lambda: sg.probe(1.0, 2), TypeError, "must be a string"),
        (lambda: sg.watch(lambda x: sg.probe(x, 2))(1.0), TypeError, "must be a string"),
    ],
)
def test_bad_input(call, kind, message):
    with pytest.raises(kind, match=message):
        call()


def advance(u, dt):
    u += dt * u


def stepped_through_other_names(x):
    out = np.outer(x, x)
    for i in range(len(x)):
        row = out[i]
        row += x
        advance(out[i], 0.5)
    return np.sum(out**2)


def test_an_array_that_is_changed_in_place_counts_the_uses_of_its_other_names(target):
    x = sample(5)
    report = watched(stepped_through_other_names, target, "row", r"advance\.u")(x)
    last_row = 1.5 * (x[-1] * x + x)
    assert_close(report["advance.u"], 2 * last_row)
    assert_close(report["row"], 3 * last_row)


def test_a_decorated_function_keeps_its_plain_names():
    @functools.wraps(halvings)
    def wrapper(*args):
        return halvings(*args)

    assert "count" in watched(wrapper, "numpy", "count")(9.0)


def test_a_refusal_that_watching_causes_says_so():
    def f(x):
        rank = 2.0
        return getattr(np, f"log{rank:g}")(x * x).sum()

    with pytest.raises(sg.UnsupportedError, match="watch fewer names"):
        watched(f, "numpy", "rank")(sample(5))
