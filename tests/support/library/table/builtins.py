"""Builtins, containers and the standard library."""

import bisect
import contextlib
import copy
import dataclasses
import functools
import heapq
import itertools
import operator
import typing
import warnings
from collections import OrderedDict, defaultdict, deque

import numpy as np

import s2sgrad as sg
from support.library.rows import row


def of(kinds, names):
    return tuple(getattr(kind, name) for kind in kinds for name in names.split())


def numbers(x):
    whole = sum(int(9 * v) + operator.index(True) + round(9 * v) + bool(v > 0) for v in x)
    smooth = sum(abs(v) * pow(float(v), 2) + divmod(v, 0.3)[1] for v in x)
    return (
        whole,
        smooth * 1.0,
        max(x, default=0.0),
        min(x, key=abs, default=0.0),
        any(x > 0),
        all(x > 0),
    )


SCALAR_TYPES = tuple(np.dtype(code).type for code in "?bhilqBHILQd")


def lists(x):
    items = list(x)
    items.extend([0.25, 0.5])
    items.append(items.pop(0))
    items.insert(1, 0.75)
    items.remove(0.5)
    items.reverse()
    twin = items.copy()
    items.clear()
    operator.setitem(twin, 0, operator.getitem(twin, slice(1))[0] ** 2)
    operator.delitem(twin, 1)
    places = twin.count(0.5), (1, 2).index(2), (1, 1).count(1), [3.0, 0.5].index(0.5)
    return np.array(twin), len(items), places, operator.contains(twin, 9.0)


def sorting(x):
    items = list(x)
    items.sort(key=abs)
    return np.array(items), np.array(sorted(x, reverse=True))


def dicts(x):
    results = []
    for table in (dict(a=x), OrderedDict(a=x), defaultdict(float, a=x)):  # noqa: C408
        table.update(b=x**2)
        table.setdefault("c", table.pop("a") * table.get("b"))
        twin = table.copy()
        table.clear()
        results += [*twin.values(), len(twin.keys()), len(twin.items()), len(table)]
    return results, dict.fromkeys("ab", x)["b"], len(set("aab") | frozenset("c"))


def total(items):
    return sum(0.1 * k * np.sin(item) for k, item in enumerate(items, 1)) * 1.0


def iterators(x):
    pairs = zip(reversed(x), itertools.count(), itertools.repeat(2.0), strict=False)
    return (
        total(itertools.starmap(operator.mul, itertools.pairwise(x))),
        total(map(np.cos, filter(None, iter(x)))),
        total(itertools.chain(x, itertools.chain.from_iterable([x]))),
        total(itertools.islice(itertools.cycle(x), 7)),
        total(itertools.takewhile(lambda v: v < 0.9, itertools.accumulate(x))),
        total(a * b * c for a, b, c in pairs),
        next(iter(x), 0.0),
    )


def combinatorics(x):
    return (
        total(a * b for a, b in itertools.product(x, range(2))),
        total(a * b for a, b in itertools.combinations(x, 2)),
        total(a * b for a, b in itertools.combinations_with_replacement(x, 2)),
        total(a * b**2 for a, b in itertools.permutations(x, 2)),
    )


@dataclasses.dataclass
class Pair:
    first: float
    second: np.ndarray


def objects(x):
    pair = dataclasses.replace(copy.copy(Pair(1.0, x)), first=np.sum(x))
    twin = copy.deepcopy(pair)
    setattr(twin, "first", getattr(pair, "first") ** 2)  # noqa: B009, B010
    object.__setattr__(pair, "first", vars(twin)["first"] * 2)
    tests = (
        isinstance(pair, Pair),
        type(x) is np.ndarray,
        hasattr(x, "T"),
        np.isscalar(x),
        callable(x),
    )
    identities = operator.is_(pair, twin), operator.is_not(pair, twin), operator.not_(pair)
    doubled = sg.tree_map(lambda leaf: 2 * leaf, twin)
    return dataclasses.astuple(pair), dataclasses.asdict(doubled)["second"], tests, identities


class Tagged(dict):
    def __new__(cls, *_):
        return dict.__new__(cls)

    def __getattribute__(self, name):
        return dict.__getattribute__(self, name)


class Stack(list):
    def __new__(cls):
        return list.__new__(cls)

    def __getattribute__(self, name):
        return list.__getattribute__(self, name)


class Blank:
    def __new__(cls):
        return object.__new__(cls)

    def __init__(self):
        object.__init__(self)
        self.first = self.second = self.third = 2.0


@contextlib.contextmanager
def doubling(items):
    items.append(2 * items[-1])
    yield items[-1]


def hooks(x):
    tagged, stack, blank = Tagged({"x": x}), Stack(), Blank()
    stack.append(tagged.get("x"))
    delattr(blank, "first")
    object.__delattr__(blank, "second")
    with doubling(stack) as doubled, contextlib.nullcontext(x) as same:
        y = typing.cast(float, doubled) * same * object.__getattribute__(blank, "third")
    return (
        y
        * len(vars(blank))
        * len(stack)
        * locals()["x"]
        * ("Blank" in globals())
        * ("third" in dir(blank))
    )


def in_place(x):
    y, k, m = x + 2, np.arange(1, 4), np.outer(x, x)
    for function in (operator.iadd, operator.isub, operator.imul, operator.itruediv):
        function(y, x * x + 3)
    for function in (operator.ipow, operator.ilshift, operator.ior, operator.ixor):
        function(k, 2)
    for function in (operator.ifloordiv, operator.irshift, operator.iand, operator.imod):
        function(k, np.array([1, 3, 7]))
    operator.imatmul(m, m.copy())
    return y.__rmul__(k.sum()) + np.ndarray.__getitem__(m, 0)


def overlapping(x):
    y = np.sin(x)[1:]
    return np.lib.stride_tricks.as_strided(y, (len(y) - 1, 2), y.strides * 2) * y.flags["C"]


def functions(x):
    @functools.wraps(np.sin)
    def scaled(factor, v):
        return factor * np.sin(v)

    ramp = np.vectorize(functools.partial(scaled, 2.0), otypes=[float])
    picked = operator.attrgetter("real")(operator.itemgetter(1)((0, x)))
    marked = (
        sg.stop_gradient(2.0)
        * sg.probe(x, "x")
        * sum(np.tanh(k * x) for k in sg.checkpoint(range(3)))
    )
    return ramp(picked), functools.reduce(operator.mul, x, 1.0), marked


def queues(x):
    window, grid = deque([0.0], maxlen=3), [-0.5, 0.0, 0.5]
    for value in x:
        window.append(
            value * window[-1] + bisect.bisect_left(grid, value) + bisect.bisect(grid, value)
        )
    return np.mean(window)


def heaps(x):
    heap = [(value, k) for k, value in enumerate(x)]
    heapq.heappush(heap, (0.25, -1))
    heapq.heapify(heap)
    heapq.heapreplace(heap, (0.5, -2))
    order = [tag for _, tag in heap]
    return np.array(order), np.array([heapq.heappop(heap)[0] for _ in order])


def words(x):
    warnings.simplefilter("ignore")
    warnings.filterwarnings("ignore")
    warnings.warn(str(x) + repr(x) + format(len(x), "d"), stacklevel=1)
    print(end="")
    return x


def methods(a):
    reductions = a.sum(0), a.prod(0), a.all(0), a.any(0), a.cumsum(0), a.cumprod(1), a.trace()
    layouts = a.diagonal(), a.swapaxes(0, 1), a.squeeze(), a.repeat(2, 0), a.dot(a.T), a.round(1)
    return reductions, layouts, a.nonzero()


def methods_of_order(x):
    places = x.argmax(), x.argmin(), x.argsort(), x.argpartition(0)[0], np.sort(x).searchsorted(0.1)
    return x.max(), x.min(), x.mean(), x.std(), x.var(), x.take([0]), places


def members(names):
    return tuple(f".{name}" for name in names.split())


DICTS = dict, OrderedDict, defaultdict
ROWS = [
    row(
        (int, operator.index, round, bool, abs, pow, float, divmod, sum, max, min, any, all),
        call=numbers,
    ),
    row(
        (np.float32, *SCALAR_TYPES),
        call=lambda x: ([kind(9 * x * x) for kind in SCALAR_TYPES], np.float32(np.floor(x))),
    ),
    row(
        (complex, np.real, np.imag, np.iscomplexobj),
        "",
        "n",
        call=lambda a, x: np.imag(complex(a, a**2) * x) * np.real(x),
    ),
    row(
        (
            list,
            tuple,
            slice,
            len,
            range,
            *of([tuple], "index count"),
            *of([operator], "getitem setitem delitem contains"),
            *of([list], "extend append pop insert remove reverse copy clear count index"),
        ),
        call=lists,
    ),
    row((sorted, list.sort), call=sorting),
    row((deque, bisect.bisect_left, bisect.bisect_right), call=queues),
    row((heapq.heapify, heapq.heappush, heapq.heappop, heapq.heapreplace), call=heaps),
    row(
        (
            *DICTS,
            set,
            frozenset,
            dict.fromkeys,
            *of(DICTS, "update setdefault pop get copy clear values keys items"),
        ),
        call=dicts,
    ),
    row(
        (
            zip,
            reversed,
            map,
            filter,
            iter,
            next,
            enumerate,
            itertools.chain.from_iterable,
            *of(
                [itertools], "count repeat starmap pairwise chain islice cycle takewhile accumulate"
            ),
        ),
        call=iterators,
    ),
    row(
        of([itertools], "product combinations combinations_with_replacement permutations"),
        call=combinatorics,
    ),
    row(
        (np.ndindex, np.ndenumerate),
        "mn",
        call=lambda a: (
            total(a[k] for k in np.ndindex(a.shape)),
            total(i * v for (i, _), v in np.ndenumerate(a)),
        ),
    ),
    row(
        (
            isinstance,
            type,
            hasattr,
            getattr,
            setattr,
            vars,
            callable,
            np.isscalar,
            object.__setattr__,
            sg.tree_map,
            *of([copy], "copy deepcopy"),
            *of([dataclasses], "replace astuple asdict"),
            *of([operator], "is_ is_not not_"),
        ),
        call=objects,
    ),
    row(
        (
            np.vectorize,
            sg.stop_gradient,
            sg.checkpoint,
            sg.probe,
            *of([functools], "wraps partial reduce"),
            *of([operator], "attrgetter itemgetter"),
        ),
        call=functions,
    ),
    row(
        (
            *(delattr, dir, locals, globals, typing.cast),
            *of([contextlib], "contextmanager nullcontext"),
            *of([object], "__delattr__ __init__"),
            *of([object, dict, list], "__new__ __getattribute__"),
        ),
        call=hooks,
    ),
    row(
        tuple(
            of(
                [operator],
                "iadd isub imul itruediv ifloordiv imod ipow imatmul iand ior ixor ilshift irshift",
            )
        ),
        call=in_place,
    ),
    row(np.lib.stride_tricks.as_strided, call=overlapping),
    row(
        (print, str, repr, format, *of([warnings], "simplefilter filterwarnings warn")), call=words
    ),
    row(
        members(
            "sum prod all any cumsum cumprod trace diagonal swapaxes squeeze repeat dot round "
            "nonzero"
        ),
        "mn",
        call=methods,
    ),
    row(
        members("argmax argmin argsort argpartition searchsorted max min mean std var take"),
        call=methods_of_order,
    ),
]
