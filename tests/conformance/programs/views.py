"""Slices, views and aliasing: who sees a write, and when a copy is made."""

import numpy as np
from support.conformance.casekit import case


def sample(seed, *shape, low=-1.0, high=1.0):
    return np.random.RandomState(seed).uniform(low, high, shape)


def checksum(a):
    flat = np.ravel(a)
    return np.sum(np.sin(flat + 0.37 * np.arange(1, flat.size + 1)))


@case(sample(1, 4, 5))
def write_through_row_column_and_block_views(a):
    row, column, block = a[1], a[:, 2], a[1:3, 1:4]
    row *= 1 + row[0]
    column[:] = np.sin(column) * row[:4]
    block[...] = block**2 - row[-1]
    return checksum(a) + row @ row


@case(sample(2, 12))
def view_of_a_reversed_strided_view(x):
    backwards = x[::-1]
    every_other = backwards[1::2]
    middle = every_other[-2:0:-1]
    middle *= x[:4] + 2
    backwards[0] = middle[0] * every_other[0]
    return checksum(x)


@case(sample(3, 8))
def overlapping_slices_shift_both_ways(x):
    x[1:] = x[:-1]
    x[0] = x[3] * x[5]
    x[:-2] = x[2:] * x[:-2]
    x[1:] += x[:-1]
    x[:] = x[::-1]
    x[2:] *= x[1:-1]
    return checksum(x)


@case(sample(4, 4, 4))
def in_place_update_with_its_own_transpose_and_row(a):
    a += 0.5 * a**2
    a -= 0.3 * a.T
    a *= a.T
    a += a[1]
    a /= 2 + a[:, :1] ** 2
    return checksum(a)


@case(sample(5, 5), sample(6, 5), wrt=(0, 1))
def augmented_against_plain_assignment_with_alias(x, y):
    a = x * y
    alias = a
    a += np.sin(y)
    seen = checksum(alias)
    a = a + x**2
    a *= y
    alias -= 0.5 * a
    return seen * checksum(alias) + checksum(a)


@case(sample(7, 3, 3))
def element_is_a_copy_but_row_is_a_view(a):
    element, row, frozen = a[0, 1], a[0], a[0].copy()
    a[0] = a[1] * a[2]
    element += 1
    a[1], a[2] = a[2], a[1]
    return element * checksum(row) + checksum(frozen) * checksum(a)


@case(sample(8, 8), 0.4, wrt=(0, 1))
def three_buffers_rotated_each_step(u, courant):
    old, now, new = u.copy(), u, np.zeros_like(u)
    for _ in range(5):
        new[1:-1] = 2 * now[1:-1] - old[1:-1] + courant**2 * (now[2:] - 2 * now[1:-1] + now[:-2])
        new[0], new[-1] = 0.5 * now[1] ** 2, new[-2]
        old, now, new = now, new, old
    return checksum(now) + 0.5 * checksum(u)


@case(sample(9, 4, 3), sample(10, 4, 3), wrt=(0, 1))
def iteration_yields_writable_rows(a, b):
    previous = np.array([0.5, -1.5, 2.0])
    for row, other in zip(a, b):
        row += previous * other
        row /= np.sqrt(1 + row @ row)
        previous = row
    for k, column in enumerate(a.T):
        column[k] *= previous[k]
    return checksum(a)


@case(sample(11, 12))
def reshape_and_ravel_share_memory(x):
    grid = x.reshape(3, -1)
    grid[1] *= grid[0]
    cube = np.reshape(grid, (2, 3, 2))
    cube[1, :, 0] += cube[0, :, 1] ** 2
    flat = cube.ravel()
    flat[::5] = np.exp(flat[::5])
    return checksum(x)


@case(sample(12, 3, 4))
def flatten_and_transposed_reshape_copy(a):
    copied, also_copied, shared = a.flatten(), a.T.reshape(-1), a.reshape(-1)
    fortran = a.ravel(order="F")
    copied[:3] *= 2
    also_copied[3:] *= copied[3:]
    shared[4:8] **= 2
    return checksum(a) + checksum(copied) * checksum(also_copied) + checksum(fortran)


@case(sample(13, 2, 3, 4))
def write_through_permuted_and_inserted_axes(a):
    a.transpose(2, 0, 1)[1] *= a[..., 0]
    np.swapaxes(a, 0, 1)[2, :, 1:3] += a[:, 0, :2] ** 2
    np.moveaxis(a, -1, 0)[-1, 0] = np.cos(a[1, :, 2])
    a[:, None, 1, :].squeeze(1)[0] -= a[1, 2] * a[0, 0]
    return checksum(a)


@case(sample(14, 2, 5), sample(15, 5), wrt=(0, 1))
def ufuncs_with_out_into_views(a, x):
    work = np.empty((2, 5))
    np.multiply(a[0], x, out=work[0])
    np.arctan2(work[0], 2 + a[1], out=work[1])
    top = np.exp(work[0], work[0])
    np.subtract(top[1:], work[1, :-1], out=top[1:])
    np.clip(top, a_min=0.8, a_max=None, out=top)
    result = np.empty(2)
    np.dot(work, x, out=result)
    np.cumsum(work, axis=1, out=a)
    return checksum(result) + checksum(a)


@case(sample(16, 6), np.array([0.5, 0.0, -1.5, 0.0, 2.0, 0.8]))
def ufunc_with_out_and_where(x, weight):
    ratio = np.divide(np.sin(x), weight, out=x**2, where=weight != 0)
    np.log(ratio, out=ratio, where=ratio > 0.3)
    np.copyto(x, ratio * x, where=weight > 0)
    return checksum(x) + checksum(ratio)


@case(sample(17, 6), np.array([4, 0, 4, -1, 2, 4, 0]))
def gather_with_repeats_is_a_copy(x, index):
    picked = x[index]
    picked *= np.arange(1, 8)
    x[0] = x[1] * x[3]
    return checksum(picked) + checksum(x[[0, 0, 5]]) + checksum(x[index.reshape(7, 1)[::2]])


@case(sample(18, 5), sample(19, 6), np.array([3, 1, 3, 0, 1, 3]), wrt=(0, 1))
def scatter_with_repeats_keeps_the_last(x, values, index):
    y = x**2
    y[index] = values * x[index]
    x[index] += np.sin(values)
    return checksum(y) * checksum(x)


@case(sample(20, 4, 2), np.array([[0, 1], [1, 2], [2, 0], [1, 3], [0, 1]]))
def add_at_accumulates_repeats(nodes, edges):
    start, end = edges.T
    delta = nodes[end] - nodes[start]
    pull = delta * np.linalg.norm(delta, axis=1, keepdims=True)
    force = np.zeros_like(nodes)
    np.add.at(force, start, pull)
    np.subtract.at(force, end, 0.5 * pull)
    table = np.zeros((4, 4))
    np.add.at(table, (start, end), pull[:, 0])
    return checksum(force) + checksum(table)


@case(sample(21, 3, 4))
def boolean_masks_read_and_write(a):
    out = np.full_like(a, np.nan)
    positive = a > 0
    out[positive] = np.sqrt(a[positive])
    out[~positive] = a[~positive] ** 2
    out[(a > -0.5) & (a < 0.4)] *= a[0, 0]
    a[a < -0.85] = 0
    out[out.sum(axis=1) > 2.0] -= a[1]
    return checksum(out) + checksum(a[:, np.array([True, False, True, True])]) + a[positive].mean()


@case(sample(22, 4, 5))
def paired_outer_and_triangular_index_arrays(a):
    rows, cols = np.array([0, 3, 3, 1]), np.array([4, 0, 0, 2])
    paired = a[rows, cols]
    a[np.arange(4), np.arange(4)] += paired**2
    a[np.ix_([0, 2], [1, 4])] *= a[rows[:2, None], cols[:2]]
    upper = np.triu_indices(4, k=1)
    a[upper] = a[upper] * a[:, 1:].T[upper]
    return checksum(a) + checksum(a[1:, cols])


@case(sample(23, 3, 2, 4))
def index_arrays_separated_by_a_slice(a):
    picked = a[[0, 2, 2], :, [1, 3, 0]]
    a[1, :, [0, 2]] = picked[:2] * picked[1:]
    a[..., [3, 1]] = a[..., [1, 3]]
    return checksum(a) + checksum(picked**2)


@case(sample(24, 6))
def chained_indexing_writes_only_through_slices(x):
    y = x * x[::-1] + x
    y[1:5][1:3] *= x[:2]
    y[[0, 1, 2]][0] = 100.0
    y[y > 0][:] = 0.0
    y[3:][np.array([True, False, True])] += x[0] ** 2
    return checksum(y)


@case(
    lambda: (sample(25, 6, 8)[1::2, ::-2], sample(26, 5, 4).T[:, 1:4], sample(27, 3, 3)[:, 1]),
    wrt=(0, 1, 2),
)
def strided_reversed_and_transposed_arguments(a, b, v):
    a[0] *= b[:, 0]
    return checksum(a @ b @ v) + checksum(a.ravel() * b.reshape(-1))


@case(lambda: (np.asfortranarray(sample(28, 3, 4)), np.broadcast_to(sample(29, 4), (3, 4))))
def fortran_ordered_and_read_only_arguments(a, weights):
    total = 0.0
    for i in range(a.shape[0]):
        total += np.dot(a[i], weights[i]) ** (i + 1)
    return total + checksum(a.reshape(2, 6) ** 2) + checksum(np.ascontiguousarray(a.T))


def split_state(state):
    n = state.size // 2
    return state[:n], state[n:]


def kick(target, source, step):
    target += step * np.sin(source)
    return target


@case(sample(30, 8), 0.3, wrt=(0, 1))
def helpers_return_views_and_receive_aliases(state, step):
    q, p = split_state(state)
    for _ in range(3):
        kick(p, q, -step)
        kick(q, p, step)[0] *= 0.9
    kick(state, state, step)
    kick(state[1:], state[:-1], 0.5)
    return checksum(state)


@case(sample(31, 5), sample(32, 5), wrt=(0, 1))
def alias_chosen_by_the_data(x, y):
    for k in range(4):
        target = x if x[k] > y[k] else y
        target[k:] *= 0.5 + x[k - 1] * y[k + 1]
    return checksum(x) + 2 * checksum(y)


@case(sample(33, 6))
def asarray_aliases_while_array_and_astype_copy(x):
    same, lifted = np.asarray(x, dtype=float), np.atleast_2d(x)
    copied, cast = np.array(x), x.astype(np.float64)
    same[:3] *= same[3:]
    lifted[0, -1] = np.sin(lifted[0, 0])
    copied[1] = cast[2] * x[2]
    first, second = np.split(x, 2)
    second += first**2
    return checksum(x) + checksum(copied) * checksum(cast)


@case(sample(34, 4, 4), sample(35, 4), wrt=(0, 1))
def chained_targets_fill_and_diagonal_writes(a, v):
    out = np.empty_like(a)
    out.fill(v[0] * v[1])
    for i in range(3):
        out[i + 1 :, i] = out[i, i + 1 :] = a[:, i] @ a[:, i + 1 :]
    diagonal = out.diagonal()
    np.fill_diagonal(out, diagonal * v)
    out.flat[1::6] = v[:3] ** 2
    left = right = np.zeros(4)
    left += diagonal
    return checksum(out) + checksum(right * v)


@case(sample(36, 7))
def slices_clipped_empty_and_kept_in_variables(x):
    total = 0.0
    interior = slice(1, -1)
    for lag in range(4):
        total += np.sum(x[lag:] * x[: -lag or None] ** 2) + np.sum(x[:-lag]) ** 2
        window = x[2 * lag : 2 * lag + 3]
        window *= 1 + 0.1 * window.sum()
    x[5:2] = 9.0
    x[interior] *= x[np.s_[:5]]
    return total + checksum(x[-100:100])


@case(sample(37, 3, 4))
def views_kept_in_a_list_see_later_writes(a):
    state = a[0]
    live, snapshots = [], []
    for row in a[1:]:
        state *= np.cos(row)
        live.append(state)
        snapshots.append(state.copy())
    a[:, 1:].sort(axis=1)
    return checksum(np.array(live)) + 2 * checksum(np.array(snapshots)) + checksum(a)
