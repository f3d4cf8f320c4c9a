"""Scalar code in the style of Numba kernels: loops, branches and element access."""

import math
from math import exp, log, sqrt

import numba
import numpy as np
from numba import njit, prange
from support.conformance.casekit import case


def sample(seed, *shape, low=-1.0, high=1.0):
    return np.random.RandomState(seed).uniform(low, high, shape)


def checksum(v):
    total = 0.0
    for i in range(len(v)):
        total += math.sin(v[i] + 0.37 * (i + 1))
    return total


def checksum_2d(a):
    total = 0.0
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            total += math.sin(a[i, j] + 0.37 * i + 0.91 * j)
    return total


@case(sample(1, 7), 1.3, wrt=(0, 1))
def integer_accumulator_becomes_float(x, scale):
    s = 0
    p = 1
    for i in range(x.shape[0]):
        s += (-1) ** i * scale * x[i] ** 2 / (i + 1)
        p *= 1 + 0.3 * x[i]
    s /= len(x)
    return s * p


@case(sample(2, 6), 0.7, wrt=(0, 1))
def negative_step_clenshaw(c, t):
    b1 = b2 = 0.0
    for k in range(len(c) - 1, 0, -1):
        b1, b2 = c[k] + 2 * t * b1 - b2, b1
    return (c[0] + t * b1 - b2) ** 3


@case(sample(3, 5, 3, low=-2.0, high=2.0), sample(4, 5, low=0.5), wrt=(0, 1))
def triangular_pair_loop_with_cutoff(pos, charge):
    n, dim = pos.shape
    energy = 0.0
    for i in range(n - 1):
        for j in range(i + 1, n):
            r2 = 0.0
            for k in range(dim):
                d = pos[i, k] - pos[j, k]
                r2 += d * d
            if r2 > 9.0:
                continue
            energy += charge[i] * charge[j] * exp(-0.4 * sqrt(r2)) / sqrt(r2)
    return energy


@case(sample(5, 7, low=0.2), 3.3, wrt=(0, 1))
def break_leaves_the_loop_variable_alive(x, budget):
    spent = 0.0
    for i in range(len(x)):
        if spent + x[i] > budget:
            break
        spent += x[i] * (1 + 0.1 * spent)
    return (i + (budget - spent) / x[i]) ** 2


@case(sample(6, 4, 4), 0.26, wrt=(0, 1))
def early_return_from_nested_loops(a, level):
    running = 0.1
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            running = 0.8 * running + a[i][j] ** 2
            if i > 2 and running > 2 * level:
                return running * log(level + i) - a[j][i] ** 3
    return -running


@case(sample(7, 6))
def for_else_taken_and_skipped(x):
    out = 0.5
    for limit in (0.7, 5.0):
        for i in range(len(x)):
            out += 0.2 * math.sin(out * x[i])
            if x[i] > limit:
                out *= x[i]
                break
        else:
            out = out * out + x[0]
    return out


@case(1.7, 0.6, wrt=(0, 1))
def series_until_the_term_is_small(x, a):
    term = total = 1.0 / a
    n = 0
    while abs(term) > 1e-16 * abs(total):
        n += 1
        term *= x / (a + n)
        total += term
    return total * exp(-x + a * log(x) - math.lgamma(a))


@case(sample(8, 4, low=0.5, high=9.0))
def while_true_with_else_and_integer_sentinel(x):
    out = 0.0
    for i in range(len(x)):
        root, previous, count = x[i], -1000, 0
        while count < 60:
            if abs(root - previous) < 1e-14:
                break
            previous = root
            root = (2 * root + x[i] / root**2) / 3
            count += 1
        else:
            raise RuntimeError("no convergence")
        while True:
            root *= 0.6
            if root < 0.5:
                break
        out = out * root + root
    return out


@case(np.array([0.83, 1.47, 2.26, 0.31, 1.92]))
def trip_count_from_the_data(duration):
    state = 0.4
    for k in range(len(duration)):
        steps = int(duration[k] / 0.4) + 1
        h = duration[k] / steps
        for _ in range(steps):
            state += h * (0.3 * math.cos(state + k) + 0.1 * k * state)
    return state


@case(sample(9, 6), sample(10, 8), wrt=(0, 1))
def enumerate_zip_reversed_of_unequal_length(x, y):
    acc = 0.0
    for n, (a, b) in enumerate(zip(x, y), start=1):
        acc += a * b**n + 0.1 * acc * a
    for i in reversed(range(len(y))):
        acc = math.tanh(acc) + y[i] * 0.3
    for value in x:
        acc += value * acc / 5
    return acc


@case(sample(11, 7))
def insertion_sort_by_element_swaps(x):
    v = x.copy()
    for i in range(1, len(v)):
        j = i
        while j > 0 and v[j - 1] > v[j]:
            v[j], v[j - 1] = v[j - 1], v[j]
            j -= 1
    return checksum(v)


@case(sample(12, 4, 4), sample(13, 4), wrt=(0, 1))
def pivoted_elimination_overwrites_its_arguments(a, b):
    n = len(b)
    for col in range(n):
        best = col
        for row in range(col + 1, n):
            if abs(a[row, col]) > abs(a[best, col]):
                best = row
        if best != col:
            for k in range(n):
                a[col, k], a[best, k] = a[best, k], a[col, k]
            b[col], b[best] = b[best], b[col]
        for row in range(col + 1, n):
            factor = a[row, col] / a[col, col]
            for k in range(col, n):
                a[row, k] -= factor * a[col, k]
            b[row] -= factor * b[col]
    for row in range(n - 1, -1, -1):
        for k in range(row + 1, n):
            b[row] -= a[row, k] * b[k]
        b[row] /= a[row, row]
    return checksum(b)


@case(sample(14, 5, 5), 1.4, wrt=(0, 1))
def gauss_seidel_reads_what_it_just_wrote(u, omega):
    rows, cols = u.shape
    for _sweep in range(3):
        for i in range(1, rows - 1):
            for j in range(1, cols - 1):
                around = u[i - 1, j] + u[i + 1, j] + 0.5 * u[i, j - 1] + 1.5 * u[i, j + 1]
                u[i, j] += omega * (0.25 * (around - u[i, j] ** 3) - u[i, j])
    return checksum_2d(u)


def tridiagonal_into(lower, diagonal, upper, rhs, out):
    n = len(rhs)
    for i in range(1, n):
        w = lower[i - 1] / diagonal[i - 1]
        diagonal[i] -= w * upper[i - 1]
        rhs[i] -= w * rhs[i - 1]
    out[-1] = rhs[-1] / diagonal[-1]
    for i in range(n - 2, -1, -1):
        out[i] = (rhs[i] - upper[i] * out[i + 1]) / diagonal[i]


@case(
    sample(15, 4), sample(16, 5, low=2.0, high=3.0), sample(17, 4), sample(18, 5), wrt=(0, 1, 2, 3)
)
def helper_writes_to_three_of_its_arguments(lower, diagonal, upper, rhs):
    solution = np.empty(len(rhs))
    tridiagonal_into(lower, diagonal, upper, rhs, solution)
    return checksum(solution) + diagonal[-1] * rhs[-2]


def running_statistics(x):
    mean, m2, top, where = 0.0, 0.0, -np.inf, -1
    for i in range(len(x)):
        delta = x[i] - mean
        mean += delta / (i + 1)
        m2 += delta * (x[i] - mean)
        if x[i] > top:
            top, where = x[i], i
    return mean, m2 / (len(x) - 1), (top, where)


@case(sample(19, 8))
def helper_returns_nested_tuple_with_an_index(x):
    mean, variance, (top, where) = running_statistics(x)
    return (top - mean) / sqrt(variance) + x[where - 1] * running_statistics(x)[1]


@case(sample(20, 7))
def negative_indices_wrap_around(x):
    n = len(x)
    y = np.zeros(n)
    for i in range(n):
        y[i - 3] = x[i - 1] * x[(i + 2) % n] - x[-i] ** 2 + x[(i - 5) // 2]
    y[-1] *= y[-n]
    return checksum(y)


@case(sample(21, 8), True)
def variable_defined_in_one_branch(x, damped):
    if damped:
        decay = exp(-(x[0] ** 2))
    total = 0.0
    for i in range(len(x)):
        if i == 0:
            guess = x[i]
        elif i % 3 == 1:
            saved = guess * x[i]
        else:
            guess = guess + saved * math.cos(x[i])
        total += guess * decay if damped else guess
    return total


@njit(parallel=True)
def softened_potential(points, weights):
    total = 0.0
    for i in prange(points.shape[0]):
        local = 0.0
        for j in range(points.shape[0]):
            dx = points[i, 0] - points[j, 0]
            dy = points[i, 1] - points[j, 1]
            # Around `+=`, an `if` stops Numba's own prange from compiling on Python 3.12.
            local += weights[j] / math.sqrt(dx * dx + 2 * dy * dy + 0.1) if j != i else 0.0
        total += weights[i] ** 2 * local
    return total


@case(sample(22, 6, 2), sample(23, 6, low=0.2), wrt=(0, 1))
def prange_reduction_in_a_jitted_helper(points, weights):
    return log(softened_potential(points, weights))


@case(sample(24, 6), np.array([[0, 1, 1], [5, 1, 0], [2, 2, 2], [4, 1, 3], [1, 0, 5]]))
def prange_gathers_from_shared_elements(x, neighbours):
    out = np.empty(neighbours.shape[0])
    for i in numba.prange(neighbours.shape[0]):
        scratch = np.zeros(3)
        for k in range(3):
            scratch[k] = x[neighbours[i, k]] * (k + 1)
        out[i] = scratch[0] * scratch[1] + np.sin(scratch[2])
    return checksum(out)


@case(sample(25, 4, 5))
def prange_product_and_maximum_reductions(a):
    product, largest = 1.0, -np.inf
    for i in prange(a.shape[0]):
        row = 0.0
        for j in prange(a.shape[1]):
            row += a[i, j] ** 2 / (1 + j)
        product *= 0.5 + row
        largest = max(largest, row)
    return product + largest**2


@njit("float64(float64, float64)", fastmath=True, inline="always")
def smooth_step(x, width):
    if x <= -width:
        return 0.0
    if x >= width:
        return 1.0
    t = 0.5 * (x / width + 1.0)
    return t * t * (3.0 - 2.0 * t)


@numba.jit(nopython=True, nogil=True)
def blend_into(target, source, width=0.6):
    for i in range(target.shape[0]):
        target[i] += smooth_step(source[i], width) * target[i - 1]


@case(sample(26, 7), sample(27, 7), wrt=(0, 1))
def jitted_helpers_with_signature_and_default(x, y):
    out = np.copy(x)
    blend_into(out, y)
    blend_into(out, x, 0.35)
    return checksum(out) + smooth_step(y[1], 2)


@case(sample(28, 6), sample(29, 5), wrt=(0, 1))
def warping_table_bordered_with_infinity(a, b):
    n, m = len(a), len(b)
    cost = np.empty((n + 1, m + 1))
    for i in range(n + 1):
        for j in range(m + 1):
            cost[i, j] = np.inf
    cost[0, 0] = 0
    for i in range(1, n + 1):
        for j in range(max(1, i - 3), min(m, i + 3) + 1):
            step = min(cost[i - 1, j], cost[i, j - 1], cost[i - 1, j - 1])
            cost[i, j] = (a[i - 1] - b[j - 1]) ** 2 + step
    return sqrt(cost[-1, -1])


@case(sample(30, 7, low=0.0, high=5.0), sample(31, 7, low=0.5), wrt=(0, 1))
def scatter_to_cells_computed_from_floats(position, mass):
    grid = np.zeros(5)
    for p in range(len(position)):
        cell = int(math.floor(position[p]))
        frac = position[p] - cell
        grid[cell % 5] += mass[p] * (1 - frac)
        grid[(cell + 1) % 5] += mass[p] * frac
    return checksum(grid)


@case(
    np.array([0.0, 0.7, 1.1, 2.4, 3.0, 4.2]),
    sample(32, 6),
    np.array([0.3, 2.9, 1.6, 3.5]),
    wrt=(0, 1, 2),
)
def binary_search_then_interpolate(knots, values, queries):
    total = 0.0
    for q in queries:
        lo, hi = 0, len(knots) - 1
        while hi - lo > 1:
            mid = (lo + hi) >> 1
            if knots[mid] > q:
                hi = mid
            else:
                lo = mid
        t = (q - knots[lo]) / (knots[hi] - knots[lo])
        total = 0.7 * total + exp((1 - t) * values[lo] + t * values[hi])
    return total


@case(
    sample(33, 7),
    np.array([0, 2, 2, 3, 1, 0, 3], np.int32),
    np.array([0, 2, 2, 5, 7]),
    sample(34, 4),
    wrt=(0, 3),
)
def compressed_rows_with_an_empty_row(data, indices, indptr, x):
    for _ in range(2):
        y = np.zeros(len(indptr) - 1, dtype=x.dtype)
        for row in range(len(y)):
            for k in range(indptr[row], indptr[row + 1]):
                y[row] += data[k] * x[indices[k]]
            y[row] = math.tanh(y[row] + x[row])
        x = y
    return checksum(x)


@case(sample(35, 8))
def butterflies_with_bit_operations(x):
    n = len(x)
    span = 1
    while span < n:
        for start in range(0, n, span << 1):
            for i in range(start, start + span):
                a, b = x[i], x[i ^ span]
                x[i] = a + 0.5 * b
                x[i | span] = a * b if i & 1 else a - b
        span <<= 1
    return checksum(x)


@case(sample(36, 10))
def compaction_with_a_running_counter(x):
    kept = np.empty(len(x))
    count = 0
    for i in range(len(x)):
        if not (x[i] > -0.6 or i == 0) or (count and abs(x[i] - kept[count - 1]) < 0.05):
            continue
        kept[count] = x[i] * (count + 1)
        count += 1
    total = 0.0
    while count:
        count -= 1
        total = total * 0.9 + math.sin(kept[count])
    return total


@case(0.9, 1.6, 5, wrt=(0, 1))
def scalar_parameters_rebound_and_rotated(a, b, n):
    a -= 0.2
    c = 1
    while n > 0:
        a, b, c = b, c, sqrt(a * b) + c / n
        n -= 1
    b **= 1.5
    return a * b / c


@case(sample(37, 6, low=0.15, high=0.85))
def math_module_on_scalars(x):
    a = (
        math.atan2(x[0], -x[1])
        + math.hypot(x[1], x[2]) * math.asin(x[3])
        - math.acos(x[4]) * math.atan(x[5])
    )
    b = (
        math.erf(x[0]) * math.erfc(x[1])
        + math.gamma(1 + x[2])
        + math.log1p(x[3]) * math.expm1(x[4])
    )
    c = math.log(x[5], 2) + math.log10(x[0]) * math.log2(x[1]) + math.pow(x[2], x[3]) + pow(2, x[4])
    d = math.sinh(x[5]) / math.cosh(x[0]) + math.tan(x[1]) + math.asinh(x[2]) * math.atanh(x[3])
    e = (
        math.copysign(x[4], -x[5]) * math.fabs(x[0] - 2)
        + math.radians(x[1]) * math.degrees(x[2]) / math.pi
    )
    return a * b + c * d + e * math.acosh(1 + x[5]) / math.factorial(3)


@case(sample(38, 6, low=-9.0, high=9.0), 1.37, wrt=(0, 1))
def float_modulo_floor_division_and_rounding(x, period):
    total = 0.0
    for i in range(len(x)):
        turns, rest = divmod(x[i], period)
        nearest = x[i] - period * round(x[i] / period)
        total += (i + 1) * (x[i] % period) ** 2 + rest * turns + nearest * (x[i] // period)
        total += math.fmod(x[i], period) * math.ceil(x[i]) * 0.1 + int(x[i]) * float(x[i]) ** 2 / 50
    return total


@case(sample(39, 7))
def booleans_as_numbers_and_flags(x):
    total, rising, crossings = 0.0, False, 0
    for i in range(1, len(x)):
        was_rising, rising = rising, x[i] > x[i - 1]
        crossings += rising != was_rising
        sign = (x[i] > 0) - 0.5
        total += rising * x[i] ** 2 + sign * x[i - 1] * crossings + (not rising) * exp(x[i])
    return total / crossings


@case(sample(40, 2, 3, 4))
def three_axes_shape_arithmetic_and_empty_ranges(a):
    out = np.zeros((a.shape[-1], a.shape[0]))
    for flat in range(a.shape[0] * a.shape[1]):
        i, j = flat // a.shape[1], flat % a.shape[1]
        for k in range(2 * j, a.shape[2]):
            out[k, i] = 0.5 * out[k, i] + a[i, j, k] * a[i][-1 - j][k - 1]
        for k in range(a.shape[2] - 1, j, -2):
            out[k][1 - i] -= a[i, j, k] ** 3
    return checksum_2d(out)


@case(sample(41, 6))
def loop_variable_and_bound_changed_in_the_body(x):
    n = len(x)
    total = 0.3
    for i in range(n):
        n -= 1
        total += x[i] * x[n] * total
        i = (i + 2) % len(x)
        total += math.sin(x[i] * (n + 1))
    for v in x:
        v *= v
        x[-1] += 0.1 * v
        total += v * i
    return total


def legendre_into(table, t):
    table[0], table[1] = 1.0, t
    for n in range(2, len(table)):
        table[n] = ((2 * n - 1) * t * table[n - 1] - (n - 1) * table[n - 2]) / n
    return table[-1]


@case(sample(42, 5), sample(43, 4), wrt=(0, 1))
def workspace_reused_across_iterations(coefficients, points):
    work = np.empty(len(coefficients))
    total = 0.0
    for i in range(len(points)):
        value = work[0] * 0.1 if i else 0.0
        value += legendre_into(work, points[i]) * work[2]
        for n in range(len(work)):
            work[n] *= coefficients[n]
            value += work[n]
        total += (value - 0.1 * i) ** 2
    return total


@case(sample(44, 8, low=0.1), np.array([0.4, np.nan, 0.1, 0.9, np.nan, np.inf, 0.3, 0.7]))
def missing_observations_skipped(rate, observed):
    level, loss = 0.5, 0.0
    for t in range(len(observed)):
        level += 0.1 * rate[t] * level
        if np.isnan(observed[t]) or math.isinf(observed[t]):
            continue
        error = observed[t] - level
        level += rate[t] * error
        loss += error**2
    return loss


@case(sample(45, 9, low=0.2))
def explicit_stack_with_integer_arrays(x):
    lows, highs = np.zeros(16, dtype=np.int64), np.empty(16, np.int64)
    highs[0], top = len(x) - 1, 1
    total = 0.0
    while top > 0:
        top -= 1
        lo, hi = lows[top], highs[top]
        total = 0.9 * total + x[lo] * x[hi] ** 2
        if hi - lo > 1 and x[lo] + x[hi] > 0.6:
            mid = (lo + hi) // 2
            highs[top] = mid
            lows[top + 1], highs[top + 1] = mid, hi
            top += 2
    return total


@case(np.array([0.3, -1.2, 0.8, 1.7, -0.4], np.float32), np.float32(0.6), wrt=(0, 1))
def float32_stays_float32_beside_literals_and_counters(x, decay):
    state = x[0]
    smoothed = np.zeros_like(x)
    for i in range(1, len(x)):
        state = decay * state + 0.5 * np.tanh(x[i]) / i
        smoothed[i] = state**2 * 2
    return np.sum(smoothed * x)
