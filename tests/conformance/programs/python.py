"""The Python around the arithmetic: functions, containers, classes, options and guards."""

import copy
import functools
import itertools
import math
import operator
import warnings
from collections import namedtuple
from dataclasses import dataclass, field, replace
from enum import Enum
from types import SimpleNamespace
from typing import NamedTuple

import numba
import numpy as np
from scipy import constants, optimize
from support.conformance.casekit import case

GRAVITY = 9.81
ORDER = 3
NODES, WEIGHTS = np.polynomial.legendre.leggauss(4)
MATERIALS = {"steel": (2.1, 0.3), "rubber": (0.05, 0.49)}


def sample(seed, *shape, low=-1.0, high=1.0):
    return np.random.RandomState(seed).uniform(low, high, shape)


def checksum(a):
    flat = np.ravel(a)
    return np.sum(np.sin(flat + 0.37 * np.arange(1, flat.size + 1)))


@case(sample(1, 4), 0.7, wrt=(0, 1))
def closure_sees_later_rebinding(x, width):
    def bump(t):
        return np.exp(-((t - centre) ** 2) / width)

    total = 0.0
    for centre in x:
        total += bump(0.2) * bump(total)
        width = width + 0.1 * centre**2
    return total


def make_smoother(rate):
    level = 0.0

    def update(value):
        nonlocal level
        level += rate * (value - level)
        return level

    return update


@case(sample(2, 6), 0.3, wrt=(0, 1))
def returned_closures_with_nonlocal_state(x, rate):
    fast, slow = make_smoother(2 * rate), make_smoother(rate**2)
    total = 0.0
    for value in x:
        total += (fast(value) - slow(value)) ** 2
    return total


def integrate(f, a, b, args=()):
    half = (b - a) / 2
    return half * sum(w * f(a + half * (t + 1), *args) for t, w in zip(NODES, WEIGHTS))


@case(sample(3, 3, low=0.3))
def lambdas_and_library_functions_as_arguments(p):
    inner = integrate(lambda t, k: np.exp(-k * t * p[0]), 0, p[1], args=(p[2],))
    double = integrate(lambda u: integrate(lambda v: math.sin(u * v + p[2]), 0, u), p[0], 2.0)
    return inner * double + integrate(np.tanh, p[1], p[0] + 1)


def squared_distance(a, b):
    return np.sum((a - b) ** 2 * np.arange(1, len(a) + 1))


def cosine_distance(a, b):
    return 1 - a @ b / math.sqrt((a @ a) * (b @ b))


METRICS = {"squared": squared_distance, "cosine": cosine_distance}


@case(sample(4, 3, 3), "cosine", np.log1p)
def functions_from_a_table_a_list_and_an_argument(points, metric, link):
    distance = METRICS[metric]
    out = distance(points[0], points[1])
    for transform in [np.sin, link, lambda v: v * squared_distance(points[1], points[2])]:
        out = transform(out)
    return out


def damped_wave(t, amplitude=1.0, /, frequency=2.0, *, decay=0.1, phase=None):
    if phase is None:
        phase = decay * frequency
    return amplitude * np.exp(-decay * t) * np.cos(frequency * t + phase)


@case(sample(5, 4), 0.6, wrt=(0, 1))
def defaults_keywords_and_partial(t, k, repeats=2):
    options = dict(decay=k**2, phase=t[0])
    slow = functools.partial(damped_wave, frequency=k)
    return checksum(
        damped_wave(t)
        + damped_wave(t, k, decay=k) * repeats
        + damped_wave(t, **options) * slow(t, 3)
    )


def weighted_product(first, *rest, **extras):
    for k, factor in enumerate(rest, 2):
        first = first * (1 + factor / k)
    return first + extras.get("offset", 0.0) ** 2


@case(sample(6, 5))
def star_arguments_and_starred_unpacking(x):
    head, *middle, last = x
    pair = (head * last, middle[1])
    return weighted_product(*pair, *middle, offset=last) + weighted_product(*x[:3]) * max(
        *pair, -5.0
    )


@case(
    {"layers": [(sample(7, 2, 3), sample(8, 3)), (sample(9, 3, 1), sample(10, 1))], "gain": 1.2},
    sample(11, 4, 2),
)
def parameters_in_a_dict_of_lists_of_tuples(params, inputs):
    for w, b in params["layers"]:
        outputs = inputs @ w + b
        inputs = np.tanh(outputs)
    penalty = sum(np.sum(w**2) for w, _ in params["layers"][:-1])
    return checksum(params["gain"] * outputs) + 0.1 * penalty


@case(sample(12, 4, low=0.2))
def dict_built_updated_and_iterated(x):
    pools = {name: x[i] for i, name in enumerate(("leaf", "root", "soil"))}
    pools["air"] = 0
    for _ in range(3):
        flux = {name: x[3] * value**2 for name, value in pools.items() if name != "air"}
        for name in flux:
            pools[name] -= 0.3 * flux[name]
        pools["air"] += sum(flux.values()) * pools["root"]
    return pools["air"] * pools.get("water", pools["leaf"]) + ("soil" in pools) * pools["soil"]


Spring = namedtuple("Spring", ["stiffness", "rest", "power"])


class Phase(NamedTuple):
    position: np.ndarray
    velocity: np.ndarray
    time: float = 0.0


@case(Spring(1.7, sample(13, 2), 3), Phase(sample(14, 2), sample(15, 2), 0.2), wrt=(0, 1))
def named_tuples_in_and_carried_by_a_loop(spring, state):
    for _ in range(4):
        q, v, t = state
        v = v - 0.2 * spring.stiffness * (q - spring[1]) ** spring.power + 0.1 * np.sin(t)
        state = Phase(q + 0.2 * v, velocity=v)._replace(time=state.time + 0.2)
    return checksum(state.position) * state.time


@dataclass(frozen=True)
class Beam:
    length: float
    heights: np.ndarray
    material: str = "steel"
    segments: int = 4

    @property
    def rigidity(self):
        young, poisson = MATERIALS[self.material]
        return young * self.heights**3 / (1 - poisson**2)

    def deflection(self, load):
        arm = self.length * (1 - np.arange(self.segments) / self.segments)
        return np.sum(load * arm**2 / self.rigidity) * self.length / self.segments


@case(Beam(1.3, sample(16, 4, low=0.8, high=1.4)), 0.5, wrt=(0, 1))
def frozen_dataclass_with_property_and_replace(beam, load):
    longer = replace(beam, length=beam.length + load)
    return beam.deflection(load) * np.log(longer.deflection(load=2.0))


@dataclass
class Account:
    balance: float
    rate: float
    history: list = field(default_factory=list)

    def __post_init__(self):
        self.growth = math.exp(self.rate)

    def deposit(self, amount):
        self.balance = self.balance * self.growth + amount
        self.history.append(self.balance)


@case(sample(17, 5), 0.08, wrt=(0, 1))
def dataclass_built_and_mutated_inside(flows, rate):
    account = Account(flows[0], rate=rate)
    for amount in flows[1:]:
        account.deposit(amount)
        account.balance -= 0.05 * account.balance**2
    return checksum(np.array(account.history)) + account.balance


class Tracker:
    step = 0.5

    def __init__(self, gain, start=(0.0, 0.0)):
        self.gain = gain
        self.state = np.array(start)
        self.updates = 0

    @staticmethod
    def squash(residual):
        return residual / math.sqrt(1 + residual**2)

    def predict(self):
        self.state[0] += self.step * self.state[1]

    def __call__(self, measurement):
        self.predict()
        residual = measurement - self.state[0]
        self.state += self.gain * self.squash(residual)
        self.updates += 1
        return residual


class DraggedTracker(Tracker):
    def __init__(self, gain, drag):
        super().__init__(gain, start=(0.1, drag))
        self.drag = drag

    def predict(self):
        super().predict()
        self.state[1] *= 1 - self.drag


@case(sample(18, 2, low=0.2), 0.15, sample(19, 5), wrt=(0, 1, 2))
def stateful_class_with_inheritance(gain, drag, measurements):
    tracker = DraggedTracker(gain, drag)
    return sum(tracker(z) ** 2 for z in measurements) / tracker.updates


@case(sample(20, 5), Tracker(np.array([0.6, 0.2]), start=(0.3, -0.1)))
def plain_instance_passed_in_and_mutated(measurements, tracker):
    for z in measurements:
        tracker(z)
    return checksum(tracker.state) * tracker.updates


class Vector:
    def __init__(self, x, y):
        self.x, self.y = x, y

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    def __rmul__(self, scale):
        return Vector(scale * self.x, scale * self.y)

    def __abs__(self):
        return math.hypot(self.x, self.y)


@case(sample(21, 4, low=0.3))
def class_with_overloaded_operators(p):
    position, velocity = Vector(p[0], p[1]), Vector(p[2], -p[3])
    for _ in range(4):
        velocity += float(-0.1 / abs(position) ** 3) * position
        position = position + 0.2 * velocity
    return abs(position) * velocity.y


@case(sample(22, 6))
def comprehensions_and_generator_reductions(x):
    n = len(x)
    table = [[x[i] * x[j] ** 2 for j in range(n) if j != i] for i in range(3)]
    flat = [v + k for k, row in enumerate(table) for v in row[::2]]
    positives = [v for v in x if v > 0]
    out = (
        sum(math.sin(v) for v in flat)
        + math.prod(1 + v for v in positives)
        + min(abs(v) for v in x)
    )
    return out * (2 if any(v < -0.5 for v in x) and all(v < 2 for v in x) else 3) + checksum(
        np.array(table)
    )


@case(sample(23, 2), 0.35, wrt=(0, 1))
def lists_grown_in_a_while_loop_then_stacked(start, dt):
    times, path = [0], [start]
    while times[-1] < 2.0:
        x, y = path[-1]
        path.append(path[-1] + dt * np.array([y, -np.sin(x)]))
        times.append(times[-1] + dt * (1 + 0.2 * x**2))
    return checksum(np.stack(path, axis=1) * np.array(times)) + checksum(
        np.vstack(path[1:]).mean(axis=0)
    )


@case(sample(24, 5))
def list_methods_repetition_and_aliasing(x):
    queue = [0.0] * 2 + list(x[:2])
    same = queue
    for value in x[2:]:
        oldest = queue.pop(0)
        queue.append(value * queue[-1] + oldest)
        same[1] += value**2
    queue.extend([x[0] * x[4], 1.0])
    queue.insert(1, queue.pop() * x[1])
    queue.reverse()
    del queue[2]
    return checksum(np.asarray(same))


@case(sample(25, 6))
def sorted_map_reduce_and_itertools(x):
    by_size = sorted(x, key=abs, reverse=True)
    nearest = min(range(len(x)), key=lambda i: (x[i] - 0.2) ** 2)
    pairs = sum(a * b**2 for a, b in itertools.combinations(by_size[:4], 2))
    grid = sum(x[i] * x[3 + j] * (i - 2 * j) for i, j in itertools.product(range(2), range(3)))
    return pairs + grid + functools.reduce(operator.mul, map(math.cos, x)) * x[nearest]


def de_casteljau(points, t):
    if len(points) == 1:
        return points[0]
    return (1 - t) * de_casteljau(points[:-1], t) + t * np.sin(de_casteljau(points[1:], t))


@case(sample(26, 4, 2), 0.3, wrt=(0, 1))
def recursion_on_shrinking_slices(points, t):
    return checksum(de_casteljau(points, t))


def sine_by_tripling(x):
    if abs(x) < 0.05:
        return x - x**3 / 6
    s = sine_by_tripling(x / 3)
    return 3 * s - 4 * s**3


@case(np.array([2.2, -0.3, 0.01, 0.9]))
def recursion_whose_depth_depends_on_the_value(x):
    return sum(sine_by_tripling(v) ** (k + 1) for k, v in enumerate(x))


@case(sample(27, 4, low=0.3))
def module_constants_arrays_and_physical_constants(x):
    thermal_voltage = constants.k * 300 * x[0] / constants.e
    period = 2 * math.pi * np.sqrt(x / GRAVITY)
    return (
        WEIGHTS @ (period * NODES**ORDER)
        + np.e ** x[1] * thermal_voltage * MATERIALS["steel"][0] * NODES[-1]
    )


def robust_loss(residual, kind="square", weights=None, reduce=True):
    kind = kind.lower()
    if kind in ("square", "l2"):
        loss = residual**2
    elif kind.startswith("cauchy"):
        loss = np.log1p(residual**2)
    else:
        raise ValueError(f"unknown loss {kind!r}")
    if weights is not None:
        loss = loss * weights
    return loss.sum() if reduce else loss


@case(sample(28, 5), "Cauchy", None)
def string_none_and_flag_options(x, kind, target):
    target = np.linspace(0, 1, len(x)) if target is None else target
    return robust_loss(x - target, kind) + checksum(robust_loss(x, weights=x[::-1], reduce=False))


class Side(Enum):
    CALL = 1
    PUT = -1


@case(sample(29, 5, low=0.5, high=1.5), Side.PUT, "soft")
def enum_options_and_match(spot, side, style):
    gain = side.value * (spot - 1.0)
    match style:
        case "hard":
            payoff = np.maximum(gain, 0.0)
        case "soft" | "smooth":
            payoff = np.log1p(np.exp(4 * gain)) / 4
        case _:
            raise NotImplementedError(style)
    return checksum(payoff * spot if side == Side.PUT else payoff)


def as_matrix(noise, size):
    if np.isscalar(noise):
        return np.eye(size) * noise
    if isinstance(noise, (list, tuple)):
        noise = np.asarray(noise, dtype=float)
    return np.diag(noise) if noise.ndim == 1 else np.atleast_2d(noise)


@case(0.7, [0.4, 1.1], sample(30, 2, 2), wrt=(0, 1, 2))
def helper_dispatches_on_type_and_rank(scalar, listed, matrix):
    assert isinstance(scalar, float) and hasattr(matrix, "shape")
    return checksum(
        as_matrix(scalar, 2) @ as_matrix(matrix, 2) @ as_matrix(listed, 2) @ as_matrix(matrix[0], 2)
    )


@case(sample(31, 5, low=0.1), 0.4, wrt=(0, 1))
def guards_annotations_print_and_warnings(
    x: np.ndarray, alpha: float, verbose: bool = True
) -> float:
    """A documented function whose checks all pass."""
    assert x.ndim == 1 and x.shape == (5,), "expected five values"
    if not 0 < alpha <= 1:
        raise ValueError("alpha must be in (0, 1], got {:.3f}".format(alpha))
    if x.min() < 0:
        warnings.warn("negative input", RuntimeWarning, stacklevel=2)
    total: float = checksum(x**alpha)
    if verbose and total > 100:
        print(f"total = {total:.4g} for alpha = {alpha}")
    print(end="")
    return total


@case(sample(32, 7))
def walrus_chained_comparisons_and_short_circuits(x):
    total, i = 0.0, 0
    while i < len(x) and (square := x[i] ** 2) < 4:
        if -0.5 < x[i] <= 0.5 < 1 + total or i + 1 == len(x) or x[i + 1] > 0:
            total += square * (shifted := x[i] + i) + math.sin(shifted)
        i += 1
    return (total or 1.0) * (x[0] and square)


@case(sample(33, 6, low=0.2), np.array([1.0, 0.0, 2.5, 0.0, 0.4, 1.6]))
def errstate_around_a_guarded_division(x, exposure):
    with np.errstate(divide="ignore", invalid="ignore"):
        rate = np.where(exposure > 0, np.log(x * exposure) / exposure, x**2)
    return checksum(rate)


@numba.vectorize(["float64(float64, float64)"])
def leaky_square(x, slope):
    return x * x if x > 0 else slope * x


@case(sample(34, 2, 3), sample(35, 3), wrt=(0, 1))
def scalar_functions_vectorized(a, slope):
    ramp = np.vectorize(lambda v: math.exp(v) if v < 0 else 1 + v**3)
    return checksum(leaky_square(a, slope) * ramp(a))


def unpack_layers(vector, sizes):
    for rows, cols in zip(sizes[:-1], sizes[1:]):
        yield vector[: rows * cols].reshape(rows, cols)
        vector = vector[rows * cols :]


@case(sample(36, 12), (2, 3, 2), may_refuse=True)
def generator_function_yields_views(vector, sizes):
    h = np.array([0.4, -0.7])
    for w in unpack_layers(vector, sizes):
        h = np.tanh(h @ w)
    return checksum(h)


@case(sample(37, 3, 3), may_refuse=True)
def exception_caught_and_recovered_from(a):
    symmetric = a @ a.T - 3 * np.eye(3)
    try:
        factor = np.linalg.cholesky(symmetric)
    except np.linalg.LinAlgError:
        factor = np.linalg.cholesky(symmetric + 6 * np.eye(3))
    return checksum(factor)


@case(0.8, 1.7, wrt=(0, 1), may_refuse=True)
def root_found_by_scipy_with_a_closure(a, b):
    return optimize.brentq(lambda t: t * math.exp(a * t) - b, 0.0, 5.0, xtol=1e-15) ** 2


@case(sample(38, 4, low=0.2))
def namespaces_deep_copies_and_open_ended_counting(x):
    model = SimpleNamespace(rates=x * 0.5, totals=list(itertools.accumulate(x.tolist())))
    baseline = copy.deepcopy(model)
    for year in itertools.count(1):
        model.rates *= 1 + model.totals[year % 4] / 10
        if year**2 > 10:
            break
    return checksum(model.rates - baseline.rates) * math.fsum(baseline.totals)
