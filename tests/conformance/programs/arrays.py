"""Whole-array NumPy: the functions, methods and keywords that numerical code uses most."""

import cmath

import numpy
import numpy as np
from numpy import cos, dot, eye, newaxis, pi, sqrt, zeros
from numpy import sum as total_of
from numpy.lib.stride_tricks import sliding_window_view
from support.conformance.casekit import case


def sample(seed, *shape, low=-1.0, high=1.0):
    return np.random.RandomState(seed).uniform(low, high, shape)


def checksum(a):
    flat = np.ravel(a)
    return np.sum(np.sin(flat + 0.37 * np.arange(1, flat.size + 1)))


@case(sample(1, 2, 1, 3), sample(2, 4, 1), sample(3, 3), 0.7, wrt=(0, 1, 2, 3))
def broadcasting_across_ranks(a, b, v, s):
    return checksum((a * b - v) / (s + v**2) + s**b)


@case(sample(4, 1, 4), sample(5, 3, 1), np.array(0.6), sample(6, 1), wrt=(0, 1, 2, 3))
def broadcasting_of_unit_and_zero_dimensional_arguments(row, column, zero_d, single):
    r, c, z = np.broadcast_arrays(row, column, zero_d)
    return checksum(r * c + np.sin(z * single)) + checksum(np.broadcast_to(row * single, (2, 3, 4)))


@case(sample(7, 6, low=0.2, high=1.8))
def exponentials_logarithms_and_roots(x):
    a = np.exp(-x) * np.log(x) + np.sqrt(x) * np.log1p(x[::-1]) - np.expm1(0.3 * x)
    b = (
        np.log2(x) * np.log10(x + 1)
        + np.exp2(x) * np.cbrt(x - 2)
        + np.reciprocal(x + 1) * np.square(x)
    )
    return checksum(a) + checksum(b) + checksum(np.logaddexp(x, 1 - 2 * x[::-1]))


@case(sample(8, 5, low=-0.8, high=0.8), sample(9, 5, low=0.3), wrt=(0, 1))
def trigonometry_in_degrees_and_radians(x, y):
    angle = np.radians(40 * x) + np.deg2rad(10 * y)
    a = np.sin(angle) * np.cos(y) + np.tan(x) + np.arcsin(x) * np.arccos(x * y) + np.arctan(x / y)
    b = np.degrees(np.arctan2(x, -y)) / 90 + np.rad2deg(np.hypot(x, y)) / 60 + np.sinc(x)
    return checksum(a) + checksum(b)


@case(sample(10, 6, low=-0.8, high=0.8))
def hyperbolic_functions_and_inverses(x):
    return checksum(np.sinh(x) * np.cosh(2 * x) + np.tanh(3 * x)) + checksum(
        np.arcsinh(2 * x) * np.arccosh(2 + x) - np.arctanh(x)
    )


@case(sample(11, 5, low=0.3, high=1.6), sample(12, 5), wrt=(0, 1))
def powers_of_every_kind(x, y):
    a = x**y + y**3 + x**-2 / 9 + x**0.5 + 2.0**y + 10 ** (y / 4) + np.power(x, 1 / 3)
    return checksum(a) + checksum(y[:, None] ** np.arange(4)) + checksum(np.float_power(x, y[0]))


@case(sample(13, 8, low=-3.0, high=3.0))
def sign_abs_floor_and_modulo(x):
    wrapped = (x * 2 + np.pi) % (2 * np.pi) - np.pi
    steps = np.floor(x) * x + np.ceil(x) - np.round(x, 1) + np.rint(x) * np.trunc(x) + x // 0.7
    signed = (
        np.sign(x) * np.abs(x) ** 1.5
        + np.copysign(x**2, -x)
        + abs(x - 1) * np.absolute(x)
        + np.fabs(x)
    )
    return (
        checksum(wrapped)
        + checksum(steps)
        + checksum(signed)
        + checksum(np.mod(x, 0.9) * np.fmod(x, 1.1))
    )


@case(sample(14, 2, 3), sample(15, 3, low=0.5), wrt=(0, 1))
def operators_spelled_as_ufuncs(a, v):
    out = np.divide(
        np.subtract(np.multiply(a, v), np.negative(v)), np.add(v, np.true_divide(a**2, 2))
    )
    keep = np.logical_or(
        np.less(a, -0.2), np.logical_and(np.greater(a, 0.3), np.logical_not(v > 0.9))
    )
    return checksum(out * keep + (+a) * ~keep)


@case(sample(16, 2, 3, 4))
def sum_and_mean_over_axes(a):
    centred = a - a.mean(axis=(0, 2), keepdims=True)
    return (
        checksum(np.sum(centred**2, axis=-1))
        + checksum(a.sum(1) * np.mean(a, 0)[:2])
        + checksum(np.sum(a, axis=(1, 2)))
        + np.mean(a**3) * np.sum(a, where=a > 0)
    )


@case(sample(17, 3, 4))
def extrema_over_axes(a):
    shifted = a - a.max(axis=1, keepdims=True)
    spread = np.ptp(a, axis=0) * np.amin(a, 0)
    return (
        checksum(np.exp(shifted))
        + checksum(spread)
        + np.max(a) * a.min()
        + np.min(a[0], initial=5.0) ** 2
    )


@case(sample(18, 4, 3), sample(19, 4, low=0.2), wrt=(0, 1))
def variance_deviation_and_weighted_average(a, w):
    z = (a - np.average(a, axis=0, weights=w)) / a.std(axis=0, ddof=1)
    return checksum(z) + np.var(a) * np.std(w) + checksum(a.var(axis=1, keepdims=True) * a)


@case(sample(20, 3, 6))
def covariance_and_correlation(a):
    return (
        checksum(np.cov(a))
        + checksum(np.cov(a.T, rowvar=False, bias=True))
        + np.corrcoef(a[0], a[2])[0, 1]
    )


@case(sample(21, 3, 4, low=0.4, high=1.5))
def products_and_cumulative_scans(a):
    scans = np.cumsum(a, axis=0) * np.cumprod(a, axis=1) / 4
    tail = a[:, ::-1].cumsum(-1)[:, ::-1]
    return (
        checksum(scans)
        + checksum(tail)
        + checksum(np.prod(a, axis=0))
        + a.prod()
        + checksum(np.cumsum(a) / 3)
    )


@case(sample(22, 8, low=0.5, high=2.0), sample(23, 3), wrt=(0, 1))
def ufunc_reduce_accumulate_and_outer(x, y):
    drawdown = 1 - x / np.maximum.accumulate(x)
    table = np.subtract.outer(x[:4], y) * np.multiply.outer(x[4:], y)
    return (
        checksum(drawdown)
        + checksum(np.add.reduce(table, axis=0))
        + checksum(np.add.reduceat(x**2, [0, 3, 4]))
    )


@case(sample(24, 3, 4))
def sort_and_argsort(a):
    order = np.argsort(-a[0])
    ranks = a[2].argsort().argsort()
    return (
        checksum(np.sort(a, axis=0))
        + checksum(np.sort(a, axis=None)[-5:])
        + checksum(a[1][order] * ranks)
    )


@case(sample(25, 3, 5))
def median_and_quantiles(a):
    spread = np.median(np.abs(a - 0.1), axis=0)
    return (
        checksum(spread)
        + np.median(a[:2]) * np.percentile(a, 30)
        + checksum(np.quantile(a[1], [0.2, 0.9]))
    )


@case(sample(26, 4, 4))
def argmax_take_and_take_along_axis(a):
    i, j = np.unravel_index(np.argmin(a), a.shape)
    best = a.argmax(axis=1)
    top_two = np.take_along_axis(a, np.argsort(a, axis=1)[:, -2:], axis=1)
    return (
        a[i, j] * a[j - 1, i]
        + checksum(a[np.arange(4), best - 1] * top_two.T)
        + checksum(np.take(a, [3, 0, 3], 1))
    )


@case(sample(27, 3, 4), sample(28, 4), wrt=(0, 1))
def where_with_broadcast_and_scalar_branches(a, v):
    huber = np.where(np.abs(a - v) < 0.5, 0.5 * (a - v) ** 2, 0.5 * np.abs(a - v) - 0.125)
    nested = np.where(a > 0.4, 1, np.where(v < 0, v * a, v[0]))
    return checksum(huber) + checksum(nested)


@case(sample(29, 9), 0.45, wrt=(0, 1))
def clip_maximum_and_minimum_with_active_bounds(x, bound):
    a = np.clip(x, -bound, bound**2) * x + x.clip(min=0.1)
    b = np.maximum(x, 0) * np.minimum(x[::-1], bound * x) + np.fmax(x, -bound) * np.fmin(0.3, x)
    return checksum(a) + checksum(b)


@case(sample(30, 8, low=-2.0, high=2.0))
def select_and_heaviside(x):
    regimes = np.select([x < -1, x < 0.5], [np.exp(x), x**3], default=0.2)
    return checksum(regimes + np.heaviside(x, 0.5) * np.sin(x))


@case(sample(31, 3, 4))
def nonzero_and_counting(a):
    rows, cols = np.where(a > 0.1)
    first = np.flatnonzero(a < 0)[0]
    fraction = np.count_nonzero(a < 0) / a.size + (a > 0.5).mean() + np.sum(a > 0)
    (hits,) = np.nonzero(a[1] < 0.8)
    return (
        checksum(a[rows, cols] * (rows + 1))
        + fraction * a.ravel()[first] ** 2
        + checksum(a[2, hits])
    )


@case(sample(32, 6, low=0.1))
def any_all_and_closeness_guards(x):
    if np.any(x < 0) or not np.all(np.isfinite(x)) or np.isnan(x).any():
        return np.nan
    if not np.isclose(x.sum(), 1.0) and not np.allclose(x, x[0]):
        x = x / x.sum()
    if (x > 0).all() and not np.isinf(x).any():
        x = x * np.log(x + np.finfo(float).eps)
    return checksum(x)


@case(sample(33, 2, 4), np.array([[0.3, np.nan, 1.2, -0.4], [np.nan, 0.8, 0.5, 0.1]]))
def reductions_that_skip_missing_values(model, observed):
    residual = model - observed
    return (
        np.nansum(residual**2)
        + checksum(np.nanmean(residual, axis=1))
        + np.nanmax(residual) * np.sum(residual[~np.isnan(residual)] ** 3)
        + checksum(np.nan_to_num(residual) + model)
    )


@case(sample(34, 2, 3), sample(35, 3), 0.4, wrt=(0, 1, 2))
def concatenate_and_append_with_literals(a, v, s):
    edges = np.concatenate(([0.0], np.cumsum(v**2), [s, 1]))
    wide = np.concatenate([a, a[:, :1] * s, np.ones((2, 2))], axis=-1)
    return (
        checksum(wide * edges)
        + checksum(np.append(v, s**2))
        + checksum(np.append(a, [v * s], axis=0))
    )


@case(sample(36, 3), sample(37, 3), sample(38, 2, 3), wrt=(0, 1, 2))
def the_stacking_family(x, y, a):
    tall = np.vstack((x, a, x * y))
    return (
        checksum(tall @ np.column_stack([np.ones(3), x, y**2]))
        + checksum(np.stack([x, np.sin(y)], axis=-1))
        + checksum(np.hstack([x[0] * y[1], y, a[1]]))
        + checksum(np.hstack((a, a**2)))
        + checksum(np.dstack([a, a * x]))
    )


@case(sample(39, 2, 2), sample(40, 2), wrt=(0, 1))
def block_and_index_trick_concatenation(a, v):
    system = np.block([[a, np.eye(2)], [np.zeros((2, 2)), -a.T @ a]])
    return checksum(system @ np.r_[1.0, v, v[0] * v[1]]) + checksum(np.c_[a, v**2])


@case(0.4, -0.9, sample(41, 3), wrt=(0, 1, 2))
def array_literals_of_mixed_entries(yaw, pitch, v):
    c, s = np.cos(yaw), np.sin(yaw)
    about_z = np.array([[c, -s, 0], [s, c, 0], [0, 0, 1]])
    about_y = np.array(
        ((np.cos(pitch), 0.0, np.sin(pitch)), (0, 1, 0), (-np.sin(pitch), 0, np.cos(pitch)))
    )
    x, y, z = about_z @ about_y @ v
    return checksum(np.array([v, v * z, [x, y, 2]], dtype=np.float64)) + np.sum(
        [x * y, z]
    ) * np.mean((x, z**2))


@case(sample(42, 2, 3))
def tile_and_repeat(a):
    return (
        checksum(np.tile(a, (2, 2)) * np.repeat(a, 2, axis=1).repeat(2, axis=0))
        + checksum(np.repeat(a[0], [2, 0, 3]))
        + checksum(np.tile(a[1], 2) * np.repeat(a[0, 0], 6))
    )


@case(sample(43, 3, 4))
def pad_in_every_common_mode(a):
    return (
        checksum(np.pad(a, 1) * np.pad(a, 1, mode="edge"))
        + checksum(np.pad(a, ((0, 2), (1, 0)), mode="reflect"))
        + checksum(np.pad(a[0], (2, 3), "wrap") * np.pad(a[1], (4, 1), mode="symmetric"))
        + checksum(np.pad(a[2], 1, constant_values=0.5))
    )


@case(sample(44, 3, 4))
def roll_flip_and_rotate(a):
    advected = a * (np.roll(a, -1, axis=1) - np.roll(a, 1, axis=0)) + np.roll(
        a, (1, 2), axis=(0, 1)
    )
    return (
        checksum(advected + np.roll(a, 5))
        + checksum(np.flip(a) * np.flipud(a) + np.fliplr(a))
        + checksum(np.rot90(a))
    )


@case(sample(45, 3, 5), np.array([0.0, 0.4, 1.1, 1.5, 2.6]), wrt=(0, 1))
def diff_and_gradient(a, t):
    down, across = np.gradient(a, 0.5)
    return (
        checksum(np.diff(a) / np.diff(t))
        + checksum(np.diff(a, n=2, axis=0))
        + checksum(np.diff(a[0], prepend=0.0) * np.gradient(a[1], t))
        + checksum(down * across)
    )


@case(
    np.array([-0.5, 0.3, 1.7, 2.2, 3.6]),
    np.array([0.0, 0.8, 1.5, 3.0]),
    sample(46, 4),
    wrt=(0, 1, 2),
)
def interp_in_points_knots_and_values(x, knots, values):
    return (
        checksum(np.interp(x, knots, values))
        + np.interp(x[1] * 4, knots, values**2, left=0.0, right=1.0) ** 2
    )


@case(sample(47, 6, low=0.1, high=2.9), sample(48, 4), wrt=(0, 1))
def searchsorted_digitize_and_bincount(x, rates):
    edges = np.array([0.0, 0.75, 1.5, 2.25])
    k = np.searchsorted(edges, x, side="right") - 1
    accrued = rates[k] * (x - edges[k])
    cell = np.floor(x).astype(int)
    return checksum(np.bincount(np.digitize(x, edges), weights=accrued, minlength=6)) + checksum(
        rates[cell] * x
    )


@case(sample(49, 7), np.array([5, 2, 5, 9, 2, 2, 9]))
def grouping_by_unique_labels(x, labels):
    groups, inverse, counts = np.unique(labels, return_inverse=True, return_counts=True)
    means = np.array([x[labels == g].mean() for g in groups])
    return checksum((x - means[inverse]) ** 2 * counts[inverse]) + checksum(
        x[np.isin(labels, [2, 9])]
    )


@case(sample(50, 7), sample(51, 3), wrt=(0, 1))
def convolve_correlate_and_sliding_windows(x, kernel):
    return (
        checksum(np.convolve(x, kernel))
        + checksum(np.convolve(x, np.ones(4) / 4, mode="same"))
        + checksum(np.correlate(x, kernel, "valid") * sliding_window_view(x, 3).std(axis=-1))
    )


@case(sample(52, 2, 3), sample(53, 3, 4), sample(54, 3), wrt=(0, 1, 2))
def dot_and_matmul_of_every_rank(a, b, v):
    return (
        checksum(np.dot(a, b))
        + checksum(a.dot(v)) * checksum(v @ b)
        + np.dot(v, b[:, 0]) * np.inner(v, a[1])
        + np.vdot(a, b[:, :2].T)
        + checksum(np.dot(v[0], a))
    )


@case(sample(55, 2, 1, 2, 3), sample(56, 3, 3, 2), sample(57, 3), wrt=(0, 1, 2))
def batched_matmul_with_broadcasting(a, b, v):
    return (
        checksum(a @ b)
        + checksum(np.matmul(b.transpose(0, 2, 1), v))
        + checksum(np.dot(a[:, 0], b))
    )


@case(sample(58, 2, 3, 3), sample(59, 2, 3), wrt=(0, 1))
def einsum_contractions_traces_and_ellipses(a, v):
    return (
        checksum(np.einsum("bi,bij,bj->b", v, a, v, optimize=True))
        + checksum(np.einsum("bii->bi", a) * np.einsum("...ij,...j->...i", a, v))
        + checksum(np.einsum("kj,ij", v, a[0]))
        + np.einsum("ii", a[1]) * np.einsum("ij->", v)
    )


@case(sample(60, 2, 3, 2), sample(61, 3, 2), wrt=(0, 1))
def tensordot_outer_and_kron(a, b):
    return (
        checksum(np.tensordot(a, b))
        + checksum(np.tensordot(a, b, axes=([1, 0], [0, 1])))
        + checksum(np.tensordot(b, a, 1))
        + checksum(np.outer(b[0], b[:, 1]))
        + checksum(np.kron(a[:, 0], b) + np.kron(np.eye(2), b))
    )


@case(sample(62, 4, 3), sample(63, 3), wrt=(0, 1))
def cross_products_single_and_batched(r, omega):
    centrifugal = np.cross(omega, np.cross(omega, r))
    return (
        checksum(centrifugal)
        + np.dot(r[0], np.cross(r[1], r[2]))
        + checksum(np.cross(r[:3], r[1:], axis=0))
    )


@case(sample(64, 4, 4), sample(65, 3), wrt=(0, 1))
def diagonals_triangles_and_trace(a, v):
    banded = (
        np.diag(v, 1)
        + np.diag(v**2, k=-1)
        + np.diag(np.diag(a))
        + v[0] * np.identity(4)
        + np.eye(4, k=2)
    )
    return (
        checksum(np.tril(a) @ banded + np.triu(a, 1))
        + np.trace(a @ banded)
        + checksum(np.diagonal(a, 1) * v)
    )


@case(sample(66, 4), sample(67, 6), wrt=(0, 1))
def polynomial_evaluation(c, x):
    return (
        checksum(np.polyval(c, x) * np.polyval(np.polyder(c), x))
        + checksum(np.polynomial.polynomial.polyval(x, c) * np.polynomial.chebyshev.chebval(x, c))
        + checksum(np.vander(x, 4, increasing=True) @ c)
        + np.polyval([2, -1, 0.5], c[0])
    )


@case(sample(68, 2, 5), np.array([0.0, 0.3, 0.9, 1.4, 2.2]), wrt=(0, 1))
def trapezoid_on_even_and_uneven_grids(y, t):
    return checksum(np.trapezoid(y**2, t, axis=1)) + np.trapezoid(
        np.trapezoid(np.exp(y), dx=t[1], axis=0), x=t
    )


@case(sample(69, 3), sample(70, 4), wrt=(0, 1))
def meshgrid_and_index_grids(x, y):
    xx, yy = np.meshgrid(x, y)
    xi, yi = np.meshgrid(x, y, indexing="ij")
    i, j = np.mgrid[0:3, 0:4]
    return checksum(np.exp(-(xx**2) - xx * yy)) + checksum(xi * (i + 1) * np.cos(yi * j))


@case(0.3, 1.9, wrt=(0, 1))
def grids_with_active_end_points(start, stop):
    x, dx = np.linspace(start, stop, 6, retstep=True)
    ring = np.linspace(0, 2 * np.pi * stop, 5, endpoint=False)
    ticks = start + np.arange(0.0, 1.0, 0.25) * stop
    return (
        dx * checksum(x**2)
        + checksum(ring)
        + checksum(ticks * np.logspace(-start, 0, 4) * np.geomspace(start, stop, 4))
    )


@case(sample(171, 2, 3), 0.8, wrt=(0, 1))
def constructors_filled_with_active_values(a, s):
    filled = (
        np.full(a.shape, s**2)
        + np.full_like(a, a[0, 1]) * np.ones_like(a)
        + s * np.ones(np.shape(a)[1])
    )
    counts = np.zeros_like(a, dtype=int)
    counts[:] = 3 * a + 4
    return checksum(filled * a + counts * a / np.size(a) + np.full((2, 1), np.float64(s)) * a.ndim)


@case(sample(72, 2, 3, 2))
def axes_added_removed_and_permuted(a):
    b = np.expand_dims(a, 1) * a[:, :, 0][:, :, np.newaxis, np.newaxis]
    c = np.squeeze(np.transpose(b, (3, 0, 2, 1))[:1, :, 1:2])
    return (
        checksum(b.reshape((-1, 4), order="F"))
        + checksum(c.T)
        + checksum(np.atleast_1d(a[0, 0, 1]) * a.T)
    )


@case(sample(73, 9))
def split_insert_and_delete(x):
    head, middle, tail = np.split(x, [2, 6])
    parts = np.array_split(x, 4)
    return (
        checksum(np.insert(middle, 1, head[0] * tail[2]))
        + checksum(np.delete(x, [0, 4]) ** 2)
        + checksum(parts[1] * parts[-1])
        + checksum(np.delete(x.reshape(3, 3), 1, axis=1))
    )


@case(sample(74, 4, 2), 0.7, wrt=(0, 1))
def numpy_names_imported_directly(points, length):
    squared = total_of((points[:, newaxis] - points[newaxis]) ** 2, axis=2)
    kernel = numpy.exp(-squared / length**2) * cos(pi * points[:, 0]) + eye(4)
    weights = zeros(4) + sqrt(2 + points[:, 1])
    return dot(weights, dot(kernel, weights))


@case(sample(75, 5), sample(76, 5), wrt=(0, 1))
def complex_intermediates_with_a_real_result(amplitude, phase):
    field = amplitude * np.exp(1j * phase) + 0.5
    ratio = (field - 2j) / np.sqrt(field + 3)
    return checksum(np.abs(ratio)) + checksum(
        (field * np.conj(ratio)).real * np.imag(field**2) + np.angle(ratio)
    )


@case(sample(77, 8), 0.1, wrt=(0, 1))
def fourier_filtering(x, viscosity):
    k = 2 * np.pi * np.fft.rfftfreq(x.size)
    smooth = np.fft.irfft(np.fft.rfft(x) * np.exp(-viscosity * k**2), n=x.size)
    slope = np.real(np.fft.ifft(2j * np.pi * np.fft.fftfreq(8) * np.fft.fft(x)))
    return checksum(smooth * slope) + checksum(np.abs(np.fft.fft(x * np.hanning(8))))


@case(
    sample(78, 6),
    np.array([3, 0, 2, 5, 1, 4]),
    np.array([0.5, 0.25, 1.0, 2.0, 0.75, 1.5], dtype=np.float32),
)
def integer_boolean_and_single_precision_data(x, counts, exposure):
    rate = exposure * np.exp(x)
    odd = (counts % 2 == 1).astype(float)
    return float(
        np.sum(counts * np.log(rate) - rate + odd * x**2 * (counts / 2) + (counts // 2) * x).item()
    )


@case(sample(79, 5), 0.6, wrt=(0, 1))
def scalar_accumulator_becomes_an_array(x, decay):
    scatter = 0
    smooth = 0.0
    for k in range(3):
        shifted = np.roll(x, k) * decay**k
        scatter += np.outer(shifted, x)
        smooth = decay * smooth + shifted**2
    return checksum(scatter) + checksum(smooth)


@case(sample(80, 3))
def array_grows_and_shrinks_in_a_loop(x):
    row = np.array([1.0])
    for p in x:
        row = np.append(row * p, 0) + np.concatenate([[0], row * (1 - p**2)])
    while row.size > 1:
        row = np.tanh(row[1:]) + 0.4 * row[:-1]
    return row[0]


@case(sample(81, 3), 0.4, wrt=(0, 1))
def noise_drawn_from_seeded_generators(level, spread):
    rng = np.random.default_rng(3)
    walk = np.cumsum(rng.normal(level, spread, size=(4, 3)), axis=0)
    legacy = np.random.RandomState(0)
    return checksum(walk * legacy.randn(3) + rng.uniform(size=3) * rng.standard_normal())


@case(sample(82, 3, 5))
def partial_sorts_row_functions_and_unwrapping(a):
    two_smallest = np.take_along_axis(a, np.argpartition(a, 2)[:, :2], 1)
    peaks = np.zeros(2)
    np.maximum.at(peaks, [0, 1, 0, 1, 1], a[0] ** 2)
    return (
        checksum(two_smallest.prod(axis=1) + np.partition(a, -2, axis=1)[:, -2])
        + checksum(np.apply_along_axis(lambda column: column[0] * column[1:].sum(), 0, a))
        + checksum(0.3 * np.unwrap(6 * a[1]))
        + checksum(peaks)
    )


@case(sample(83, 3, 4))
def periodic_poisson_solve_on_open_grids(source):
    i, j = np.ogrid[:3, :4]
    symbol = 4.5 - 2 * np.cos(2 * np.pi * i / 3) - 2 * np.cos(2 * np.pi * j / 4)
    potential = np.fft.ifft2(np.fft.fft2(source) / symbol).real
    potential[np.diag_indices_from(potential[:, :3])] *= 2
    return checksum(
        np.fft.fftshift(potential) * np.indices(source.shape)[1] + np.diagflat(source[0])[:3]
    )


@case(sample(46, 4, low=0.3), 1.7, wrt=(0, 1))
def complex_scalars_and_a_complex_work_array(parts, omega):
    ladder = np.zeros(len(parts) + 1, dtype=np.complex128)
    ladder[0] = 1
    total = 0
    for k in range(len(parts)):
        series = complex(parts[k], omega * parts[k - 1])
        ladder[k + 1] = series + 1 / (1j * omega + 1 / ladder[k])
        total += cmath.exp(-cmath.sqrt(ladder[k + 1])) * cmath.log(series) + parts[k] ** series
    return abs(total) + total.imag * cmath.phase(ladder[-1])
