from functools import partial

import numpy as np
import pytest
from numba import float32, float64, int8, int64, types
from numba.experimental import jitclass
from numba.typed import Dict, List
from support.checker import assert_close, check, sample

import s2sgrad as sg


@jitclass([("x", float64[:]), ("hits", int8), ("level", int64), ("unset", float64)])
class Body:
    mass: float

    def __init__(self, x, mass):
        self.x, self.mass, self.level = x, mass, 3 * mass

    @property
    def heavy(self):
        return 2 * self.mass

    @heavy.setter
    def heavy(self, value):
        self.mass = value / 2

    def __getitem__(self, k):
        return self.x[k] * self.mass

    def __add__(self, other):
        return Body(self.x + other.x, self.mass + other.mass)

    @staticmethod
    def unit(x):
        return x / np.sqrt(np.sum(x * x))

    def push(self, by):
        self.x[0] += by / self.mass
        self.hits += 100
        self.heavy = self.heavy + by
        return self[0] * self.level + self.hits + self.unset


@jitclass([("ends", types.ListType(Body.class_type.instance_type)), ("stiffness", float32)])
class Spring:
    def __init__(self, ends, stiffness):
        self.ends, self.stiffness = ends, stiffness


def collide(x, mass):
    body = Body(Body.unit(x), mass) + Body(x, 1)
    return sum(body.push(x[k]) for k in range(3)) * isinstance(body, Body)


def test_an_instance_that_is_made_inside():
    check(collide, sample(5), 0.9, target="numpy", wrt=(0, 1), order=1)


def state(body):
    return body.x, body.mass, body.hits, body.level


def pushed(by, body):
    return body.push(by) + body.push(by**2)


def test_an_instance_that_is_passed_in_is_changed_by_a_plain_call_only():
    ours, theirs = (Body(sample(5), 0.9) for _ in range(2))
    f = sg.differentiate(pushed, target="cpu")
    slope = (
        pushed(0.3 + 1e-6, Body(sample(5), 0.9)) - pushed(0.3 - 1e-6, Body(sample(5), 0.9))
    ) / 2e-6
    assert_close(f.grad(0.3, ours), slope, 1e-7)
    for _ in range(2):
        assert_close(f(0.3, ours), pushed(0.3, theirs))
        assert_close(state(ours), state(theirs))


def test_a_global_instance_is_read_at_each_call():
    body = Body(sample(5), 0.9)
    item = body.__getitem__
    gradient = sg.differentiate(lambda s: s * (body.heavy + item(1)), target="numpy").grad
    for mass in (0.9, 0.9, 1.5):
        body.mass = mass
        assert_close(gradient(1.0), mass * (2 + body.x[1]))
    assert_close(
        sg.differentiate(Body(body.x, 0.5).push, target="numpy").grad(0.0), 1 + body.x[0] / 2
    )


def test_a_gradient_by_an_instance_has_its_fields():
    body = Body(sample(5), 0.9)
    gradient = sg.differentiate(lambda body: body[1] * body.level, target="numpy").grad(body)
    assert_close((gradient.mass, gradient.x[1], gradient.level), (2 * body.x[1], 1.8, body[1]))


def test_a_field_that_was_never_set_is_not_read():
    @jitclass([("flag", int8), ("table", types.DictType(int64, float64)), ("fitted", float64[:])])
    class Model:
        def __init__(self):
            self.flag = 3

    def fit(x, model):
        model.fitted = x * model.flag

    sg.differentiate(fit, target="numpy")(np.ones(5), model := Model())
    assert list(model.fitted) == [3.0] * 5


def test_a_result_is_an_instance_of_the_jitclass():
    def spring(x, body):
        return Spring(List([body, Body(2 * x, 0.5)]), x[0])

    x, body = sample(5), Body(sample(5), 0.9)
    result = sg.differentiate(spring, target="numpy")(x, body)
    assert isinstance(result, Spring)
    assert result.stiffness == np.float32(x[0])
    assert_close(state(result.ends[1]), state(Body(2 * x, 0.5)))
    result.ends[0].mass = 7.0
    assert body.mass == 7.0


def test_an_instance_that_is_changed_and_reached_twice_is_refused():
    def loaded(s, spring):
        spring.ends[0].mass += s
        return spring.ends[1].mass

    body = Body(sample(5), 0.9)
    f = sg.differentiate(loaded, target="numpy").grad
    f(0.3, Spring(List([body, Body(sample(5), 0.9)]), 1.0))
    with pytest.raises(sg.UnsupportedError, match="two ways"):
        f(0.3, Spring(List([body, body]), 1.0))


@pytest.mark.filterwarnings("ignore:.*unsafe cast")
def test_a_typed_dict_converts_its_values():
    def tallied(x):
        counts = Dict.empty(int64, int8)
        counts[0] = 300 + int(10 * x)
        return counts[0] * x**2

    check(tallied, 0.77, target="numpy", order=1)


def test_a_store_that_an_inferred_type_may_truncate_is_refused():
    def inferred(x):
        values = Dict()
        values["a"], values["b"] = 1, x
        return values["b"]

    with pytest.raises(sg.UnsupportedError, match=r"Dict\.empty"):
        sg.grad(inferred)(0.7)


def test_a_typed_dict_that_is_passed_in():
    def stored(values, x):
        values["b"] = values["a"] * x
        return values["b"] * x

    f = sg.differentiate(stored, wrt=(0, 1), target="numpy")
    floats = Dict.empty(types.unicode_type, float64)
    floats["a"] = 3.0
    assert f.grad(floats, 0.5) == ({"a": 0.25}, 3.0)
    assert type(f.grad(floats, 0.5)[0]) is dict
    assert (f(floats, 0.5), dict(floats)) == (0.75, {"a": 3.0, "b": 1.5})
    assert sg.differentiate(lambda x: stored(floats, x), target="numpy").grad(0.5) == 3
    with pytest.raises(sg.UnsupportedError, match="a dict of int64"):
        sg.grad(lambda x: Dict.empty(int64, int64).setdefault(0, x))(0.5)


def test_integer_keys_may_depend_on_the_data():
    def looked_up(x, keys, make=Dict.empty):
        table = make(types.UniTuple(int64, 2), types.float64[:])
        for k in range(3):
            table[k, 2 * k] = x * k
        total = 0.0
        for k in keys:
            table[k, 2 * k] = np.sin(table[k, 2 * k])
            total += table[k, 2 * k][k] + table.get((k, k), x)[0]
        return total

    in_python = partial(looked_up, make=lambda *_: {})
    keys = np.array([2, 1, 0, 2, 2])
    check(looked_up, sample(5), keys, target="numpy", order=1, reference=in_python)
    with pytest.raises(KeyError):
        sg.differentiate(looked_up, target="numpy")(sample(5), np.full(5, 3))
