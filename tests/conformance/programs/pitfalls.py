"""Ways in which autodiff tools and array compilers go wrong, one small program each.

Most are kinds of fault that users have reported against other tools. The rest are traps for tapes,
shadow memory, loop fusion, recomputation and hoisted bounds checks. Each docstring names the trap.
The odd names, unused values and exact zeros are deliberate: do not tidy them.
"""

import ctypes
import math

import numpy as np
from support.conformance.casekit import case

X = np.array([0.7, -1.3, 0.4, 1.9])
W = np.array([1.0, 2.0, 3.0, 4.0])


# Loops and tapes


@case(X, 5)
def overwritten_in_loop(x, steps):
    """Each pass needs the state that it saw, not the last one."""
    state = 0.5
    for t in range(steps):
        state = np.tanh(state * x[t % 4] + 0.3) / (0.1 * t + x[0] * x[0])
    return state


@case(X)
def accumulator_used_after_loop(x):
    """What follows a loop needs the final total, and a value that was made before the loop."""
    scale = x[0] * x[1]
    total = 1.0
    for i in range(len(x)):
        total += x[i] * x[i]
    return scale * np.log(total)


@case(X, np.array([0, 2, 2, 5]), np.array([3, 0, 1, 3, 2]))
def ragged_inner_loop(x, starts, columns):
    """The inner trip count differs on every pass, and is once zero."""
    carried = x[0]
    for row in range(len(starts) - 1):
        for k in range(starts[row], starts[row + 1]):
            carried = np.sin(carried) + x[columns[k]]
        carried = carried * x[row]
    return carried


@case(X, np.array([1.0, -3.0, 0.0, 0.5]))
def continue_in_running_maximum(x, weights):
    """The winner is neither the last pass nor the last one that ran its whole body."""
    best = -1e30
    for i in range(len(x)):
        if weights[i] == 0.0:
            continue
        score = weights[i] * x[i] ** 3
        if score > best:
            best = score
    return best


@case(X)
def break_halfway_through_the_body(x):
    """The last pass ran its first statement only, and the counter was not advanced."""
    total = 0.2
    for i in range(len(x)):
        total = total * x[i] + 1.0
        if i > 0 and total > 0.0:
            break
        total = np.sin(total)
    return total * x[i]


@case(0.3, 1.45, wrt=(0, 1))
def active_loop_counter(lower, upper):
    """The counter starts at an input, so it carries a derivative."""
    total = 0.0
    t = lower
    while t < upper:
        total += t * t * upper
        t += 0.25
    return total


@case(X, 0)
def zero_trip_loop(x, n):
    """A loop that never runs assigns nothing, not even its own variable."""
    i = 2
    y = x[0] * x[1]
    for i in range(1, n):
        y = np.exp(x[i])
    return y * x[i]


@case(X)
def loop_variable_and_bound_reassigned(x):
    """`range` is evaluated once; the variable keeps what the last pass gave it."""
    n = len(x)
    total = 1.0
    for i in range(n):
        total = total * x[i] + 0.5
        n -= 1
        i = i // 2
        total += x[i] * x[n]
    return total * x[i]


@case(X, 0, raises=UnboundLocalError)
def loop_variable_never_bound(x, n):
    """Compiled variables tend to start at 0."""
    for i in range(n):
        pass
    return x[i] * x[0]


@case(X)
def scratch_cleared_on_every_pass(x):
    """Clearing a buffer must clear its adjoint too, on every pass."""
    scratch = np.empty(2)
    total = 0.0
    for i in range(len(x)):
        scratch[:] = 0.0
        scratch[i % 2] += x[i]
        scratch[0] += x[0]
        total += scratch[0] * np.exp(scratch[1])
    return total


@case(X, 1, 1)
def element_updated_from_itself(x, i, j):
    """The two indices are equal, which only the run can tell."""
    a = x.copy()
    a[i] = a[i] * a[j] + a[0]
    a[j] += np.sin(a[i])
    a[i] = a[j]
    return np.sum(W * a)


@case(X)
def simultaneous_assignment(x):
    """The right side is read before any name on the left changes."""
    a, b, c = x[0], x[1], x[2]
    for _ in range(4):
        a, b, c = b, a, c * a + x[3]
    return a + 2.0 * b * c


# Recomputing in place of storing


@case(X, np.array([2, 0, 3, 1]))
def index_array_overwritten(x, order):
    """An index cannot be read again once its array has changed."""
    total = 0.0
    for i in range(len(x)):
        total += W[i] * x[order[0]] ** 2
        order[0] = order[i]
    return total


@case(X, np.array([0.5, 1.5, -2.0, 3.0]))
def constant_overwritten_after_use(x, data):
    """An array with no derivative still has values that the reverse sweep needs."""
    total = np.dot(np.sin(x), data)
    data *= 3.0
    data[0] = 7.0
    return total + np.dot(x, data)


@case(X)
def branch_changes_its_own_condition(x):
    """Testing the condition again gives the other branch."""
    a = x.copy()
    for i in range(len(a)):
        if a[i] > 0.0:
            a[i] = -a[i] * a[i]
        else:
            a[i] = np.exp(a[i])
    return np.sum(W * a)


# Aliases and views


@case(X, np.array([0.5, 1.5, -2.0, 3.0]), 3)
def name_is_constant_then_active(x, start, steps):
    """One name means a constant array on the first pass and an active one afterwards."""
    state = start
    for _ in range(steps):
        state = np.cos(state * x)
    return np.sum(state * start)


@case(X, X, wrt=(0, 1))
def same_array_passed_twice(a, b):
    """Each parameter gets its own partial derivative."""
    return np.sum(a * np.exp(b))


@case(X, np.full(4, 2.0))
def argument_used_as_scratch(x, work):
    """An argument with no derivative of its own comes to hold active values."""
    for i in range(len(x)):
        work[i] = x[i] * work[i - 1]
    return np.sum(np.sin(work))


@case(X)
def in_place_versus_rebinding(x):
    """`*=` is seen through another name for an array, but not for a number."""
    a = 2.0 * x
    b = a
    a *= x
    a = a + 1.0
    s = b[0]
    t = s
    s *= x[1]
    b[0] = 5.0
    return np.sum(a * b) + s * t


@case(X)
def overlapping_slices(x):
    """NumPy behaves as if the right side had been copied first."""
    a = x * x
    a[1:] += a[:-1]
    a[1:] = a[:-1]
    a *= a[::-1]
    return np.sum(W * a)


# Fusion


@case(X)
def write_between_producer_and_consumer(x):
    """`doubled` cannot be folded into its use: its operand changes in between, through a view."""
    a = np.sin(x)
    tail = a[2:]
    doubled = 2.0 * a
    tail[0] = x[0]
    return np.sum(doubled * a)


@case(X)
def reduction_feeds_the_next_loop(x):
    """The second loop needs the finished sum."""
    e = np.exp(0.5 * x * x)
    return np.sum(W * (e / e.sum()))


@case(X)
def second_loop_reads_ahead(x):
    """Equal bounds do not make two loops fusable."""
    n = len(x)
    a = np.zeros(n)
    b = np.zeros(n)
    for i in range(n):
        a[i] = x[i] * x[i]
    for i in range(n):
        b[i] = a[i] * a[n - 1 - i] * W[i]
    return b.sum()


# Names


@case(X, 1.5, 0.25, wrt=(0, 1))
def names_like_generated_ones(x, dx, d_x):
    """Every name here is one that some tool generates."""
    bx = x_bar = x[0] * dx
    _t0, t0, t1, _0, v1 = x[1], x[2], x[3], d_x, 2.0
    x_1 = x_dot = grad_x = bx * _t0
    tape, stack, seed, result = t0 * t1, x_1 + _0, v1, 0.0
    for _i in range(2):
        result = result * tape + stack * x_dot
    return result * seed + x_bar * grad_x


@case(X, 3, 2.5)
def shadowed_builtins_and_modules(x, np, range):
    """Generated code cannot count on `np`, `range`, `len` or `abs` meaning the usual thing."""

    def abs(value):
        return value * value * value

    len = x[0] * range
    sum = 0.0
    for float in x:
        sum += abs(float) * len
    return sum / np + (x * x).sum()


@case(X)
def late_binding_closure(x):
    """A closure reads a variable when it is called, not when it is made."""
    scale = x[0]

    def scaled(value):
        return scale * value

    first = scaled(x[1])
    scale = scaled(x[2])
    return first + scaled(x[3])


# Powers, zeros and singular points


@case(np.array([0.0, 0.5]), np.array([3.0, 2.0, -1.0, 0.5]))
def zeroth_power_of_zero(x, coefficients):
    """`k * x ** (k - 1)` is NaN at 0 for k = 0, and its derivative is for k = 1."""
    total = 0.0
    for k in range(len(coefficients)):
        total += coefficients[k] * np.sum(x**k)
    return total


@case(1.5, np.array([0.0, 2.0, 0.5]))
def zero_to_an_active_power(p, data):
    """`0 ** p` is constant for p > 0, though `log(0)` is not finite."""
    return np.sum(data**p)


@case(X, 3.0)
def negative_base(x, p):
    """The exponent has no derivative, so the logarithm of the base must not be formed."""
    return np.sum(x**p) + x[1] ** -2.0


@case(np.array([1.5, 0.0, -2.0, 0.5]))
def prod_with_a_zero(x):
    """Dividing the product by each factor fails."""
    return np.prod(x)


@case(np.array([1.5, 0.0, -2.0, 0.0]))
def cumprod_with_zeros(x):
    """The first zero has a slope; the second shows only in the Hessian."""
    return np.sum(W * np.cumprod(x))


@case(np.zeros(3), grad=np.ones(3), second=np.ones(3))
def norm_of_zero(x):
    """The cube of a norm has two derivatives at 0, both zero; `x / norm` is NaN."""
    return np.linalg.norm(x) ** 3 + np.sum(np.exp(x))


@case(np.array([[1.0, 2.0, 3.0], [2.0, 4.0, 6.0], [1.0, 0.0, 2.0]]))
def det_of_a_singular_matrix(a):
    """The cofactors exist though the inverse does not."""
    return np.linalg.det(a)


@case(np.array([-2.0, 0.0, 1.5, 800.0]))
def where_with_a_nan_side(x):
    """The sides not selected have NaN and infinite slopes, several operations deep."""
    roots = np.where(x > 1.0, np.sqrt(x) * np.log(x), x * x + x)
    return np.sum(roots + np.where(x < 1.0, np.exp(x) * x, 0.0))


@case(X, np.array([2.0, 0.0, 0.5, 0.0]))
def infinity_overwritten_under_a_mask(x, counts):
    """An input that the result ignores gets 0, not 0 / 0."""
    means = x / counts
    means[counts == 0.0] = 0.0
    return np.sum(means * means)


# Overflow in the derivative of a finite function


@case(np.array([400.0, -400.0, 0.3]))
def logistic_as_a_quotient(x):
    """The square of the denominator overflows, which leaves a slope of 1 in place of 0."""
    e = np.exp(x)
    return np.sum(e / (1.0 + e))


@case(np.array([800.0, -800.0, 0.3]))
def saturated_tanh(x):
    """Formulas in `exp` or `cosh` give inf / inf here."""
    return np.sum(np.tanh(x))


@case(
    np.array([0.0, 800.0, -800.0]),
    grad=np.array([0.5, 1.0, 0.0]),
    second=np.array([0.25, 0.0, 0.0]),
)
def logaddexp_at_a_tie_and_far_away(x):
    """It is smooth at 0 though `max` and `abs` are not, and `exp(800)` must never be formed."""
    return np.sum(np.logaddexp(x, 0.0))


@case(np.array([900.0, 450.0, 299.5, 3.0]), np.array([0.0, 0.0, 0.0, -np.inf]))
def logsumexp_with_a_tie_and_a_mask(x, mask):
    """The shift cancels only if the tied maxima share exactly one unit of gradient."""
    logits = W * x + mask
    shift = np.max(logits)
    return np.log(np.sum(np.exp(logits - shift))) + (shift - 900.0)


@case(np.array([0.7, 1.3]), 1e-170)
def quotient_of_tiny_numbers(x, unit):
    """The square of the denominator underflows."""
    return (x[0] * unit) / (x[1] * unit)


# Right gradient, wrong second derivative


@case(np.array([0.0, 0.4]))
def sinc_at_zero(x):
    """A special case that returns a constant at 0 loses the curvature."""
    return np.sum(np.sinc(x))


@case(np.array([2.0, 3.0, 0.5]))
def adjoint_that_happens_to_be_zero(x):
    """Skipping work where an adjoint is 0 is right once, but that adjoint has a derivative."""
    residual = x[0] * np.sqrt(x[1] + 1.0) - 4.0
    return residual * residual + np.sin(x[2])


# Indices and shapes


@case(X, np.array([1, 3, 1, -3, 0]))
def gather_with_repeats(x, index):
    """Three reads reach one element, one of them by a negative index."""
    return np.sum(np.sin(x[index]) * np.arange(1.0, 6.0))


@case(X, np.array([2, 0, 2, 2]))
def scatter_with_repeats(x, index):
    """Only the last write to an element survives."""
    out = x[:3].copy()
    out[index] = W * x * x
    return np.sum(np.sin(out))


@case(np.array([[0.5], [1.5]]), np.array([[0.3, -0.8, 1.1]]), np.array([0.9]), wrt=(0, 1, 2))
def axes_of_size_one(column, row, single):
    """Which axes stretch depends on sizes, not on ranks."""
    return np.sum(np.sin(column * row + single))


@case(np.array([0.7]), np.zeros(0), wrt=(0, 1))
def one_broadcast_against_none(single, empty):
    """Sizes 1 and 0 broadcast to 0, not to the larger."""
    both = single + empty
    return np.sum(np.exp(both)) + np.prod(both) * single[0] ** 2


@case(X)
def guarded_reads_are_not_errors(x):
    """A check hoisted out of the loop would raise; so would treating -1 or a long slice as bad."""
    n = len(x)
    total = np.sum(x[2 : n + 5] ** 2)
    for i in range(n):
        total += x[i - 1] * x[i] * W[i]
        if i + 1 < n and x[i + 1] > 0.0:
            total += x[i + 1] ** 3
    return total


@case(X, raises=IndexError)
def read_one_past_the_end(x):
    """The gradient of a sum needs none of the values read, yet it must raise."""
    total = 0.0
    for i in range(len(x)):
        total += x[i + 1]
    return total


@case(np.ones((3, 2)), 2, raises=IndexError)
def column_out_of_range(a, j):
    """The flat offset is inside the buffer."""
    return a[0, j] * a[1, 0]


@case(X, np.ones(5), raises=ValueError)
def in_place_shapes_do_not_match(x, longer):
    """A loop over the output's shape would run without complaint."""
    a = x * x
    a += longer
    return a.sum()


# Kinks and rounding


@case(np.array([2.0, 2.0, 2.0, 1.0]), grad=np.array([2.0, 2.0, 2.0, 5.0]), second=False)
def numpy_ties_are_shared(x):
    """A three-way tie, a tie with a constant, and a tie with itself."""
    return 6.0 * np.max(x) + 8.0 * np.maximum(x[3], 1.0) + np.minimum(x[3], x[3])


@case(np.array([2.0, 2.0, 0.0, 0.0]), grad=np.array([1.0, 3.0, 0.0, 5.0]), second=False)
def builtin_ties_go_to_the_first(x):
    """`max` and `min` are not `np.maximum` and `np.minimum`; `abs` has slope 0 at 0."""
    return max(x[0], x[1]) + 3.0 * min(x[1], x[0]) + 7.0 * abs(x[2]) + 5.0 * max(x[3], 0.0)


@case(0.5, np.array([-1.0, 0.0, 0.5, 1.0, 2.0]))
def clip_at_moving_bounds(t, offsets):
    """However a tie with a bound is split, the parts must add up to one."""
    return np.sum(np.clip(t + offsets, t, t + 1.0) ** 2)


@case(np.array([-5.3, 2.0, 4.1, -1.5]), -7)
def remainders_of_negatives(x, k):
    """`%` and `//` round down, `fmod` and `int` round towards zero."""
    floats = (x[0] % x[1]) * (x[2] % x[3]) + np.fmod(x[0], x[1]) + (x[0] // x[1]) * x[2]
    return floats + x[k % 4] * (k // 2) + x[3] * int(x[0])


# Types


@case(X, np.array([0.1, 0.3, 0.05, 0.1], dtype=np.float32))
def python_float_is_weak(x, levels):
    """The comparison is made in float32, where the two tenths are equal."""
    return np.sum(np.where(levels > 0.1, x * x, 3.0 * x))


@case(X, np.array([1, 2, 3, 4]))
def integers_that_stay_and_integers_that_do_not(x, counts):
    """A store to an integer array truncates; a variable that began as 0 does not."""
    bins = np.zeros_like(counts)
    total = 0
    for i in range(len(x)):
        bins[i] = 2.8 * x[i]
        total += bins[i] * x[i] ** 2
    return total


# Python that may be refused, but never got wrong


@case(X, may_refuse=True)
def integer_to_a_negative_power(x):
    """`2 ** -k` is a float in Python and 0 in integer arithmetic."""
    total = 0.0
    for k in range(len(x)):
        total += 2**-k * x[k] ** 2
    return total


@case(9.0, 26, may_refuse=True)
def integer_outgrows_64_bits(x, terms):
    """21! does not fit."""
    total = 0.0
    factorial = 1
    for k in range(1, terms):
        factorial *= k
        total += x**k / factorial
    return np.log(total)


@case(X, may_refuse=True)
def exception_caught_midway(x):
    """What ran before the exception counts, and what came after it does not."""
    total = 0.0
    for i in range(len(x)):
        try:
            total += x[i] * x[i]
            total *= x[i + 2]
        except IndexError:
            total += np.sin(x[i])
    return total


def differences(a):
    for i in range(len(a) - 1):
        yield a[i + 1] - a[i]


@case(X, may_refuse=True)
def generator_is_lazy(x):
    """Turning the generator into a list would hide the writes from it."""
    a = x.copy()
    for i, step in enumerate(differences(a)):
        a[i + 1] = 0.25 * step * step
    return np.sum(W * a)


@case(X, may_refuse=True)
def nonlocal_write(x):
    """`total` is read before the call that changes it."""
    total = x[0]

    def absorb(value):
        nonlocal total
        total = total * value
        return value

    for i in range(1, len(x)):
        total = total + absorb(x[i]) * total
    return total


@case(X, 2, may_refuse=True)
def rank_changes_in_a_loop(x, n):
    """`y` is a number, then a vector, then a matrix."""
    y = x[0]
    for _ in range(n):
        y = np.expand_dims(y, -1) * x
    return np.sum(np.sin(y))


@case(X, may_refuse=True)
def complex_intermediate(x):
    """Real in and real out; dropping an imaginary part or a conjugate is silent."""
    z = np.exp(1j * x[0]) * (x[1] + 1j * x[2])
    return (z * z).imag + abs(z + x[3])


c_function = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(math.atan)


@case(X, may_refuse=True)
def opaque_c_function(x):
    """Numba can call it, but its result is not a constant."""
    return c_function(x[0] * x[1]) + x[2] * x[3]


def an_array_and_its_head():
    x = X.copy()
    return x, x[:2]


@case(
    an_array_and_its_head,
    grad=np.array([0.0, -2.6, 0.8 + 0.8 * 1.9**2, 3.8 + 3.8 * 0.4**2]),
    second=np.array([0.0, 2.0, 2.0 + 2.0 * 1.9**2 + 3.04, 2.0 + 2.0 * 0.4**2 + 3.04]),
    may_refuse=True,
)
def write_through_an_overlapping_argument(x, head):
    """The write replaces `x[0]`. Copying the arguments one by one would lose that."""
    head[0] = x[2] * x[3]
    return np.sum(x * x)
