import abc
import copy
import enum
import functools
from collections import OrderedDict, defaultdict
from dataclasses import FrozenInstanceError, InitVar, dataclass, field
from typing import NamedTuple

import numpy as np
import pytest
from support.checker import check, check_value, sample

import s2sgrad as sg


class Shape(abc.ABC):
    @abc.abstractmethod
    def area(self): ...

    def __lt__(self, other):
        return self.area() < other.area()


class Disc(Shape):
    def __init__(self, radius):
        self.__radius = radius

    @classmethod
    def unit(cls):
        return cls(1.0)

    @property
    def radius(self):
        return self.__radius

    @radius.setter
    def radius(self, value):
        self.__radius = abs(value)

    @functools.cached_property
    def first_area(self):
        return self.area()

    def area(self):
        return 3 * self.__radius**2


def properties_and_private_names(x):
    disc = Disc(x[0])
    before = disc.first_area
    disc.radius -= x[1]
    return max(disc, Disc.unit(), Disc(x[2])).area() + before * disc.first_area * disc.area()


class Bag:
    __slots__ = ("items",)

    def __init__(self, *items):
        self.items = list(items)

    def __len__(self):
        return len(self.items)

    def __getitem__(self, k):
        return self.items[k]

    def __setitem__(self, k, item):
        self.items[k] = item

    def __iter__(self):
        yield from reversed(self.items)

    def __iadd__(self, item):
        self.items.append(item)
        return self

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.items.pop()


def protocols(x):
    bag = same = Bag()
    for value in x:
        bag += value if bag else 2 * value
    with bag as entered:
        entered[0] *= same[-1]
    return sum(k * value**2 for k, value in enumerate(same))


@dataclass
class Particle:
    position: np.ndarray
    scale: InitVar[float] = 2.0
    trail: list = field(default_factory=list)
    energy: float = field(init=False)

    def __post_init__(self, scale):
        self.energy = scale * np.sum(self.position**2)


def objects_in_a_list(x):
    particles = [Particle(x[k : k + 2].copy()) for k in range(3)]
    for step in range(len(x)):
        for i in range(len(particles)):
            particles[i].position += 0.1 * particles[i - 1].position * x[step]
            particles[i].energy *= np.cos(x[step])
    return sum(p.energy * p.position[0] for p in particles)


def set_on_some_paths(x):
    best = Disc(0.0)
    for value in x:
        if value > best.radius:
            best = Disc(value)
            best.found = True
    return best.area() * hasattr(best, "found") + getattr(best, "missing", x[0]) ** 2


def dicts_of_every_kind(x):
    totals, order = defaultdict(float), OrderedDict(b=x[0], a=x[1])
    for name, value in order.items():
        totals[name] += value**2
    merged = {**totals, "c": x[2]} | {"a": x[3]}
    merged.setdefault("d", []).append(merged.pop("b") * x[4])
    del merged["c"]
    return merged["a"] * merged["d"][0] * len(merged)


class Point(NamedTuple):
    x: float
    y: float = 0.5

    def __sub__(self, other):
        return Point(self.x - other.x, self.y - other.y)


def patterns(x):
    total = 0.0
    for shape in (
        Point(x[0]) - Point(*x[1:3]),
        [x[1], x[2], x[3]],
        {"r": x[4], "s": 1},
        None,
        x[5],
    ):
        match shape:
            case Point(a, y=b) if a > 9:
                total += a
            case Point(a, b):
                total += a * b
            case [first, *rest]:
                total += first * sum(rest)
            case {"r": radius, **others}:
                total += radius**2 * len(others)
            case None:
                total *= 2
            case float() as value:
                total *= value
    return total


def added_to_on_some_paths(x):
    total = 0
    for k in range(len(x) - 1):
        if x[k] < 0:
            total += x[k : k + 2] ** 2
    return np.sum(np.sin(total + x[:2]))


class Mode(enum.Enum):
    HEATING, COOLING, OFF = 1.5, -0.5, 0.0


def state_machine(x):
    mode, level, k = Mode.HEATING, x[0], 0
    hours = {"day": 0.0, "night": 0.0}
    while mode is not Mode.OFF:
        response = np.sin if x[k] > 0 else lambda v: v * x[0]
        level += mode.value * response(level + x[k])
        hours["day" if k % 2 else "night"] += level**2
        k += 1
        if k == len(x):
            mode = Mode.OFF
        elif mode in (Mode.HEATING,) and level > 0.5:
            mode = Mode.COOLING
    return hours["day"] * hours["night"]


def chosen_by_the_data(x):
    a, b, buckets = Disc(x[0]), Disc(x[1]), [[], [], []]
    for value in x:
        chosen = a if value > 0 else b
        chosen.radius += value**2
        buckets[int(abs(3 * value))].append(value)
    return a.area() * b.area() + sum(buckets[2]) ** 2


class Positive:
    def __get__(self, instance, owner):
        return instance.__dict__["stored"]

    def __set__(self, instance, value):
        instance.__dict__.update(stored=abs(value))


class Axis(enum.IntEnum):
    X, Y = 0, 1


class Spring:
    stiffness = Positive()


def descriptors_and_live_views(x):
    spring, table = Spring(), {"b": x[Axis.X], "a": x[Axis.Y + 1]}
    spring.stiffness = x[1]
    for name, value in table.items():
        table["a"] *= value * spring.stiffness * len(name)
    return sorted(table.items())[0][1]


def recursion_that_appends(x):
    def halve(start, stop, out):
        if stop - start == 1:
            out.append(x[start] * len(out))
        else:
            halve((start + stop) // 2, stop, out)
            halve(start, (start + stop) // 2, out)
        return out

    return sum(halve(0, len(x), [])) ** 2


def dtype_widens_in_a_loop(x):
    counts = np.arange(len(x))
    for value in x:
        counts = counts * value + 1
    return np.sum(counts)


@pytest.mark.parametrize(
    "function",
    [
        properties_and_private_names,
        protocols,
        objects_in_a_list,
        set_on_some_paths,
        dicts_of_every_kind,
        patterns,
        added_to_on_some_paths,
        state_machine,
        chosen_by_the_data,
        descriptors_and_live_views,
        recursion_that_appends,
        dtype_widens_in_a_loop,
    ],
)
def test_derivatives(function):
    check(function, sample(6), target="numpy")


class Model:
    def __init__(self):
        self.weights, self.calls, self.name, self.log = sample(5), 0, "model", []

    def loss(self, x, power=2):
        self.calls += 1
        self.weights *= 0.5
        self.last = np.sum(self.weights * x**power)
        self.log.append(self.last)
        return self.last**2

    compiled = sg.differentiate(loss, target="numpy")


def test_an_argument_object_is_changed_by_a_call_and_not_by_a_derivative():
    check(Model.loss, Model(), sample(5, seed=1), target="numpy", wrt=(0, 1))
    model = Model()
    weights, log = model.weights, model.log
    model.compiled(sample(5))
    assert (model.weights is weights, model.log is log, model.calls, len(log)) == (True, True, 1, 1)


def test_a_method_binds_self():
    model, x = Model(), sample(5, seed=1)
    by_self, by_x = sg.grad(Model.loss, (0, 1))(model, x)
    np.testing.assert_allclose(model.compiled.grad(x), by_x)
    np.testing.assert_allclose(sg.grad(model.loss, wrt="x")(x), by_x)
    np.testing.assert_allclose(Model.compiled.with_options(wrt=1).grad(model, x), by_x)
    gradient = sg.grad(model.compiled, wrt="self")(x)
    np.testing.assert_allclose(gradient.weights, by_self.weights)
    assert (type(gradient), gradient.name, gradient.calls) == (Model, "model", 0)
    assert model.compiled.hvp(x, x).shape == (5,)
    assert Model().compiled.grad.source() == model.compiled.grad.source(x)


def test_a_captured_object_is_never_stale_and_can_be_changed():
    model = Model()
    f = sg.differentiate(lambda x: model.loss(x), target="numpy")
    for _ in range(2):
        clone, model.weights = copy.deepcopy(model), model.weights + 0.0
        assert (f(sample(5)), model.calls) == (pytest.approx(clone.loss(sample(5))), clone.calls)


def test_one_object_under_two_names_is_refused_if_it_is_changed():
    def bump(a, b):
        a.append(1.0)
        return b[-1]

    f, shared = sg.differentiate(bump, target="numpy"), [2.0]
    assert f([3.0], [4.0]) == 4.0
    with pytest.raises(sg.UnsupportedError, match="two ways"):
        f(shared, shared)


def test_what_is_stored_in_an_argument_keeps_its_identity():
    def store(model, x):
        model.first = model.second = x * 2
        model.log.append(model.first)
        model.head = model.weights[:2]
        if x[0] > 9:
            model.weights, model.extra = x * 3, 1.0
        return model

    model = Model()
    weights = model.weights
    assert sg.differentiate(store, target="numpy")(model, sample(5)) is model
    assert model.first is model.second is model.log[0]
    assert (model.weights is weights, model.head.base is weights) == (True, True)
    assert not hasattr(model, "extra")


def test_the_members_of_a_class_are_never_stale():
    class Ring(Disc):
        pass

    f = sg.differentiate(lambda r: Ring(r).area() * getattr(Ring(r), "factor", 1), target="numpy")
    assert f(1.0) == 3
    Ring.area, Ring.factor = lambda self: 2 * self.radius, 5
    assert f(1.0) == 10


def test_a_subclass_of_dict_is_never_stale():
    class Bunch(dict):
        __getattr__ = dict.__getitem__

    settings = Bunch(a=2.0)
    f = sg.differentiate(lambda x: x * settings.a * settings["a"] * len(settings), target="numpy")
    assert f(1.0) == 4
    settings.update(a=3.0, b=0)
    assert f(1.0) == 18


def test_an_object_that_contains_itself_is_refused_only_through_that_reference():
    model = Model()
    model.owner = model
    assert sg.grad(Model.loss)(model, sample(5)).owner is None
    with pytest.raises(sg.UnsupportedError, match="reference back"):
        sg.grad(lambda m: m.owner.weights[0])(model)


@dataclass(frozen=True)
class Fixed:
    value: float


def test_errors_are_pythons():
    def assigns(x):
        Fixed(x).value = 1.0

    for function, error in [
        (assigns, FrozenInstanceError),
        (lambda x: Fixed(x).other, AttributeError),
        (lambda x: Fixed(), TypeError),
        (lambda x: {"a": x}["b"], KeyError),
        (lambda x: Fixed(x) + 1, TypeError),
    ]:
        with pytest.raises(error):
            sg.differentiate(function, target="numpy")(1.0)
    check_value(
        lambda x: (Fixed(x) == Fixed(1.0), Fixed(x), (x, 2) < (1.0, 3)), 1.0, target="numpy"
    )


class Oscillator:
    def __init__(self, stiffness):
        self.stiffness = stiffness
        self.force, self.energy = self.linear, lambda x: self.stiffness * x**2

    def linear(self, x):
        return self.stiffness * x


def test_a_function_that_an_argument_keeps_of_itself_sees_that_argument():
    def total(x, model):
        return model.force(x) + model.energy(x)

    f, model = sg.differentiate(total, wrt=(0, 1), target="numpy"), Oscillator(1.0)
    assert f.grad(2.0, model)[1].stiffness == 6.0
    assert f.jvp(2.0, 0.0, model, Oscillator(1.0))[1] == 6.0
    with pytest.raises(sg.UnsupportedError, match="refers back"):
        sg.differentiate(lambda k: f.grad(2.0, Oscillator(k))[0], target="numpy")(1.0)
