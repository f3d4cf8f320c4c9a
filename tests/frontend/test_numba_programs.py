"""Small programs from several fields, written as Numba's users write them."""

import math

import numpy as np
from numba import float64, guvectorize, int32, literal_unroll, njit, stencil, types, vectorize
from numba.experimental import jitclass
from numba.extending import overload, register_jitable
from numba.typed import Dict
from support.checker import check, sample

PARTICLE = np.dtype([("pos", "f8", (3,)), ("vel", "f8", (3,)), ("mass", "f8"), ("id", "i4")])


@njit
def leapfrog(bodies, dt, steps):
    acc = np.zeros((len(bodies), 3))
    for _ in range(steps):
        acc[:] = 0.0
        for i, p in enumerate(bodies):
            for j in range(bodies.shape[0]):
                q = bodies[j]
                if p.id != q.id:
                    d = q.pos - p.pos
                    acc[i] += q.mass * d / (np.sum(d * d) + 0.05) ** 1.5
        for i in range(len(bodies)):
            bodies[i]["vel"] += dt * acc[i]
            bodies[i].pos[:] += dt * bodies[i].vel


def cluster_radius(masses, positions):
    bodies = np.zeros(len(masses), dtype=PARTICLE)
    bodies["mass"] = masses
    bodies["pos"] = positions
    bodies["id"] = np.arange(len(masses))
    leapfrog(bodies, 0.05, 4)
    return np.sum(bodies["mass"] * (bodies["pos"] ** 2).sum(axis=1))


def test_astronomy_with_structured_arrays():
    check(cluster_radius, sample(5, low=0.5), sample(5, 3), target="numpy", wrt=(0, 1), order=1)


@jitclass([("v", float64[:]), ("w", float64[:]), ("tau", float64), ("steps", int32)])
class Neurons:
    def __init__(self, n, tau):
        self.v = np.full(n, -1.0)
        self.w = np.zeros(n)
        self.tau = tau
        self.steps = 0

    @staticmethod
    def cubic(v):
        return v - v**3 / 3

    @property
    def mean_rate(self):
        return np.mean(1.0 / (1.0 + np.exp(-self.v)))

    def step(self, current, dt=0.1):
        dv = self.cubic(self.v) - self.w + current + 0.3 * self.mean_rate
        self.w += dt * (self.v + 0.7 - 0.8 * self.w) / self.tau
        self.v = self.v + dt * dv
        self.steps += 1


@njit
def firing(currents, tau):
    population = Neurons(currents.shape[1], tau)
    total = 0.0
    while population.steps < len(currents):
        population.step(currents[population.steps])
        total += population.mean_rate
    return total / population.steps


def test_neuroscience_with_a_jitclass():
    check(firing, sample(7, 5), 12.5, target="numpy", wrt=(0, 1), order=1)


@vectorize(["float32(float32)", "float64(float64)"])
def saturation(celsius):
    return 0.6108 * math.exp(17.27 * celsius / (celsius + 237.3))


@guvectorize(
    [(float64[:], float64[:], float64, float64[:], float64[:])], "(t),(t),()->(t),()", nopython=True
)
def bucket(rain, demand, capacity, runoff, final):
    store = 0.5 * capacity
    for t in range(rain.shape[0]):
        store += rain[t] - demand[t] * store / capacity
        runoff[t] = 0.1 * store + max(store - capacity, 0.0)
        store -= runoff[t]
    final[0] = store


def discharge(capacity, rain, celsius):
    runoff, final = bucket(rain, saturation(celsius), capacity)
    return np.mean((runoff.sum(axis=0) - 3.0) ** 2) + 0.1 * final.sum()


def test_hydrology_with_ufuncs():
    inputs = sample(5, low=2, high=6), sample(5, 9, low=0, high=3), sample(9, low=5, high=25)
    check(discharge, *inputs, target="numpy", wrt=(0, 1, 2), order=1)


@stencil
def laplacian(u):
    return u[-1, 0] + u[1, 0] + u[0, -1] + u[0, 1] - 4 * u[0, 0]


@stencil(neighborhood=((-1, 1), (-1, 1)), standard_indexing=("weights",), cval=0.5)
def blur(image, weights):
    total = 0.0
    for i in range(-1, 2):
        for j in range(-1, 2):
            total += weights[i + 1, j + 1] * image[i, j]
    return total


@njit
def coarsening(phase, weights):
    for _ in range(3):
        phase = phase + 0.1 * (laplacian(phase) + phase - phase**3)
    return np.sum(blur(phase, weights) ** 2)


def test_materials_with_stencils():
    check(coarsening, sample(6, 7), sample(3, 3), target="numpy", wrt=(0, 1), order=1)


def arrhenius(law, kelvin):
    raise NotImplementedError("only in jitted code")


@overload(arrhenius)
def _arrhenius(law, kelvin):
    if isinstance(law, types.Float):
        return lambda law, kelvin: law
    if isinstance(law, types.BaseTuple) and len(law) == 2:
        return lambda law, kelvin: law[0] * np.exp(-law[1] / kelvin)
    if isinstance(law, types.BaseTuple) and len(law) == 3:
        return lambda law, kelvin: law[0] * kelvin ** law[2] * np.exp(-law[1] / kelvin)
    return None


@register_jitable
def react(amounts, source, product, extent):
    amounts[source] -= extent
    amounts[product] += extent


@njit
def reactor(amounts, laws, kelvin):
    rates = np.empty(3)
    k = 0
    for law in literal_unroll(laws):
        rates[k] = arrhenius(law, kelvin)
        k += 1  # noqa: SIM113 - Numba cannot unroll through `enumerate`
    for _ in range(20):
        react(amounts, "A", "B", 0.05 * rates[0] * amounts["A"])
        react(amounts, "B", "C", 0.05 * rates[1] * amounts["B"] ** 2)
        react(amounts, "C", "A", 0.05 * rates[2] * amounts["C"])
    total = 0.0
    for value in amounts.values():
        total += value
    return amounts["C"] / total


def conversion(theta, kelvin):
    amounts = Dict.empty(key_type=types.unicode_type, value_type=types.float64)
    amounts["A"], amounts["B"], amounts["C"] = theta[0], 1, 0
    return reactor(amounts, (theta[1], (theta[2], 300.0), (theta[3], 500.0, 0.1)), kelvin)


def test_kinetics_with_overloads_and_a_typed_dict():
    check(conversion, sample(4, low=0.5, high=2), 350.0, target="numpy", wrt=(0, 1), order=1)
