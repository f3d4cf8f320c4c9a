"""Programs in the style of Numba's CUDA tutorials, each with a plain NumPy reference."""

import math
from typing import NamedTuple

import numpy as np
from numba import cuda, float64

from support.checker import sample


class Program(NamedTuple):
    launch: object
    reference: object
    arguments: tuple
    wrt: tuple


def score(out):
    """A scalar that tells the elements apart, and has second derivatives."""
    return np.sum(np.sin(np.ravel(out) + np.arange(out.size)))


@cuda.jit
def saxpy_kernel(a, x, y):
    i = cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x
    if i < x.size:
        y[i] += a * x[i]


def saxpy(a, x, y):
    d_x, d_y = cuda.to_device(x), cuda.to_device(y)
    threads = 4
    blocks = (x.size + threads - 1) // threads
    saxpy_kernel[blocks, threads](a, d_x, d_y)
    cuda.synchronize()
    return score(d_y.copy_to_host())


def saxpy_reference(a, x, y):
    return score(a * x + y)


@cuda.jit
def strided_kernel(x, y, out):
    for i in range(cuda.grid(1), x.shape[0], cuda.gridsize(1)):
        out[i] = math.exp(x[i]) * y[i]


def grid_stride(x, y):
    out = cuda.device_array_like(x)
    strided_kernel[2, 2](x, y, out)
    return score(out.copy_to_host())


def grid_stride_reference(x, y):
    return score(np.exp(x) * y)


@cuda.jit
def matmul_kernel(a, b, c):
    i, j = cuda.grid(2)
    if i < c.shape[0] and j < c.shape[1]:
        total = 0.0
        for k in range(a.shape[1]):
            total += a[i, k] * b[k, j]
        c[i, j] = total


def matmul(a, b):
    c = cuda.device_array((a.shape[0], b.shape[1]))
    threads = (2, 4)
    blocks = (math.ceil(c.shape[0] / threads[0]), math.ceil(c.shape[1] / threads[1]))
    matmul_kernel[blocks, threads](a, b, c)
    return score(c.copy_to_host())


def matmul_reference(a, b):
    return score(a @ b)


@cuda.jit
def histogram_kernel(x, weights, low, high, counts):
    i = cuda.grid(1)
    if i >= len(x):
        return
    place = int((x[i] - low) / (high - low) * len(counts))
    if 0 <= place < len(counts):
        cuda.atomic.add(counts, place, weights[i] * x[i])


def histogram(x, weights):
    counts = cuda.to_device(np.zeros(5))
    histogram_kernel[3, 4](x, weights, -1.0, 0.8, counts)
    return score(counts.copy_to_host())


def histogram_reference(x, weights):
    return score(np.histogram(x, 5, (-1.0, 0.8), weights=weights * x)[0])


@cuda.jit
def heat_kernel(u, new, rate):
    i, j = cuda.grid(2)
    if 0 < i < u.shape[0] - 1 and 0 < j < u.shape[1] - 1:
        around = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]
        new[i, j] = u[i, j] + rate * (around - 4 * u[i, j])


def heat(start, rate, steps):
    u, new = cuda.to_device(start), cuda.to_device(start)
    for _ in range(steps):
        heat_kernel[(2, 2), (3, 3)](u, new, rate)
        u, new = new, u
    return score(u.copy_to_host())


def heat_reference(start, rate, steps):
    u = start.copy()
    for _ in range(steps):
        around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        u[1:-1, 1:-1] += rate * (around - 4 * u[1:-1, 1:-1])
    return score(u)


@cuda.jit(device=True)
def escape(real, imag, most):
    """The smoothed number of steps in which a point leaves the Mandelbrot set."""
    x = y = 0.0
    count = 0
    while x * x + y * y < 16.0:
        if count == most:
            return x
        x, y = x * x - y * y + real, 2 * x * y + imag
        count += 1
    return count - math.log2(math.log(x * x + y * y))


@cuda.jit
def mandelbrot_kernel(reals, imags, image, most):
    row, column = cuda.grid(2)
    if row < image.shape[0] and column < image.shape[1]:
        image[row, column] = escape(reals[column], imags[row], most)


def mandelbrot(reals, imags):
    image = cuda.device_array((len(imags), len(reals)))
    mandelbrot_kernel[(1, 3), (2, 2)](reals, imags, image, 5)
    return score(image.copy_to_host())


def mandelbrot_reference(reals, imags):
    c = reals + 1j * imags[:, None]
    z, count = np.zeros_like(c), np.zeros(c.shape)
    for _ in range(5):
        is_inside = abs(z) < 4
        z, count = np.where(is_inside, z * z + c, z), count + is_inside
    smoothed = count - np.log2(np.log(np.maximum(abs(z), 4) ** 2))
    return score(np.where(abs(z) < 4, z.real, smoothed))


@cuda.jit
def forces_kernel(positions, masses, forces):
    i = cuda.grid(1)
    if i >= len(masses):
        return
    gap = cuda.local.array(3, float64)
    for j in range(len(masses)):
        if j == i:
            continue
        squared = 0.1
        for k in range(3):
            gap[k] = positions[j, k] - positions[i, k]
            squared += gap[k] ** 2
        for k in range(3):
            forces[i, k] += masses[i] * masses[j] * gap[k] / squared**1.5


def n_body(positions, masses):
    forces = np.zeros_like(positions)
    forces_kernel[2, 3](positions, masses, forces)
    return score(forces)


def n_body_reference(positions, masses):
    gaps = positions - positions[:, None]
    strengths = np.outer(masses, masses) / (0.1 + np.sum(gaps**2, axis=2)) ** 1.5
    return score(np.sum(strengths[..., None] * gaps, axis=1))


@cuda.jit(device=True)
def normal_cdf(d):
    return 0.5 * (1.0 + math.erf(d / math.sqrt(2.0)))


@cuda.jit
def black_scholes_kernel(prices, spots, years, rate, volatility):
    i = cuda.grid(1)
    if i < len(spots):
        spread = volatility * math.sqrt(years[i])
        d = (math.log(spots[i]) + rate * years[i]) / spread + spread / 2
        prices[i] = spots[i] * normal_cdf(d) - math.exp(-rate * years[i]) * normal_cdf(d - spread)


def black_scholes(spots, years, rate, volatility):
    stream = cuda.stream()
    prices = cuda.device_array(len(spots), stream=stream)
    black_scholes_kernel[1, 8, stream](prices, spots, years, rate, volatility)
    result = prices.copy_to_host(stream=stream)
    stream.synchronize()
    return score(result)


def black_scholes_reference(spots, years, rate, volatility):
    spread = volatility * np.sqrt(years)
    d = (np.log(spots) + rate * years) / spread + spread / 2
    cdf = np.vectorize(lambda x: math.erfc(-x / math.sqrt(2)) / 2)
    return score(spots * cdf(d) - np.exp(-rate * years) * cdf(d - spread))


@cuda.jit
def convolution_kernel(signal, taps, out):
    i = cuda.grid(1)
    if i < len(out):
        total = 0.0
        for k in range(len(taps)):
            j = i + len(taps) // 2 - k
            if j >= 0 and j < len(signal):
                total = cuda.fma(signal[j], taps[k], total)
        out[i] = total


def convolution(signal, taps):
    out = np.empty_like(signal)
    convolution_kernel.forall(len(signal))(signal, taps, out)
    return score(out)


def convolution_reference(signal, taps):
    return score(np.convolve(signal, taps, "same"))


@cuda.jit
def csr_kernel(values, columns, starts, x, y):
    row = cuda.threadIdx.x + cuda.blockDim.x * cuda.blockIdx.x
    if row < len(y):
        total = 0.0
        for k in range(starts[row], starts[row + 1]):
            total += values[k] * x[columns[k]]
        y[row] = total


def csr_product(values, columns, starts, x):
    y = cuda.device_array(len(starts) - 1)
    csr_kernel[(len(y) + 1) // 2, 2](values, columns, starts, x, y)
    return score(y.copy_to_host())


def csr_product_reference(values, columns, starts, x):
    rows = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    return score(np.bincount(rows, values * x[columns], len(starts) - 1))


_COLUMNS, _STARTS = np.int32([0, 3, 1, 2, 4, 0, 4]), np.int32([0, 2, 2, 5, 6, 7])
_POSITIVE = [sample(6, seed=seed, low=0.5, high=1.5) for seed in (0, 1)]

PROGRAMS = [
    Program(saxpy, saxpy_reference, (0.7, sample(7), sample(7, seed=1)), (0, 1, 2)),
    Program(grid_stride, grid_stride_reference, (sample(9), sample(9, seed=1)), (0, 1)),
    Program(matmul, matmul_reference, (sample(5, 6), sample(6, 5, seed=1)), (0, 1)),
    Program(histogram, histogram_reference, (sample(11), sample(11, seed=1)), (0, 1)),
    Program(heat, heat_reference, (sample(5, 6), 0.2, 3), (0, 1)),
    Program(mandelbrot, mandelbrot_reference, (1.5 * sample(5), sample(2, seed=2)), (0, 1)),
    Program(n_body, n_body_reference, (sample(5, 3), _POSITIVE[0][:5]), (0, 1)),
    Program(black_scholes, black_scholes_reference, (*_POSITIVE, 0.03, 0.3), (0, 1, 2, 3)),
    Program(convolution, convolution_reference, (sample(8), sample(5, seed=1)), (0, 1)),
    Program(csr_product, csr_product_reference, (sample(7), _COLUMNS, _STARTS, sample(5)), (0, 3)),
]
