"""Feed the frontend NumPy's and SciPy's own Python: `python tests/fuzzing/wild.py 1000`.

A function counts if CPython can run it on guessed arguments, with floats among them and among its
results. It then has to be refused at a line, or to give CPython's result and the slope of its
differences. Refusals are ranked by cause. Each function runs in a process of its own, since a guess
may crash C code.
"""

import argparse
import copy
import importlib
import inspect
import itertools
import multiprocessing
import os
import pkgutil
import re
import sys
import tempfile
import traceback
import warnings
from collections import Counter, defaultdict
from pathlib import Path
from types import FunctionType

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.checker import assert_close, flat, sample

import s2sgrad as sg

PACKAGES = [
    *(f"numpy.{name}" for name in ("_core", "fft", "lib", "linalg", "ma", "polynomial")),
    *(f"scipy.{name}" for name in ("cluster", "constants", "fft", "fftpack", "integrate")),
    *(f"scipy.{name}" for name in ("interpolate", "linalg", "ndimage", "optimize", "signal")),
    *(f"scipy.{name}" for name in ("signal.windows", "sparse", "spatial", "special", "stats")),
]
OTHER_MODULES = re.compile(r"test|io|format|datasource|print|plot|precompute|gen|utils_impl|ctypes")
OTHER_WORK = re.compile(
    r"\b(open|print|input|exec|eval|os|sys|file|fid|fname|path|plt|random|rng|time|setattr|MapWrapper)\b"
)
INTEGERS = re.compile(r"[nmkNMKij]\d?|n_?[a-z]{2,}|order|deg|degree|size|dim|window_length")
FUNCTIONS = re.compile(r"f|fun|func|function|callback")
SECONDS, STEP = 15, 1e-6
# At a kink or a jump, differences can judge no slope.
HARMLESS = {"unfit", "refused", "differentiated", "not smooth"}


def functions():
    found = {}
    for package in map(importlib.import_module, PACKAGES):
        for entry in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            if entry.ispkg or OTHER_MODULES.search(
                entry.name.rpartition(".")[2].replace("ion", "")
            ):
                continue
            try:
                things = vars(importlib.import_module(entry.name)).values()
            except ImportError:
                continue
            for function in filter(inspect.isroutine, list(things)):
                if _is_numerical(inspect.unwrap(function), entry.name):
                    found[f"{entry.name}.{function.__name__}"] = function
    return dict(sorted(found.items()))


def is_public(name):
    *module, own = name.split(".")
    home = ".".join(itertools.takewhile(lambda part: part[0] != "_", module))
    return own in getattr(sys.modules[home], "__all__", ())


def _is_numerical(function, module):
    if not isinstance(function, FunctionType) or function.__globals__["__name__"] != module:
        return False
    code = function.__code__
    is_plain = code.co_argcount and code.co_filename.endswith(".py")
    return (
        is_plain
        and "dispatcher" not in code.co_name
        and not OTHER_WORK.search(" ".join(code.co_names + code.co_varnames))
    )


def guesses(function):
    function = inspect.unwrap(function)
    code, square = function.__code__, sample(5, 5)
    names = code.co_varnames[: code.co_argcount - len(function.__defaults__ or ())]
    vectors = [np.sort(sample(5, seed=k, low=0.1)) for k in range(len(names))]
    matrices = [square @ square.T + (k + 1) * np.eye(5) for k in range(len(names))]
    numbers = [0.3 + 0.1 * k for k in range(len(names))]

    def special(name):
        is_function = FUNCTIONS.fullmatch(name)
        return 0 if name == "axis" else 3 if INTEGERS.fullmatch(name) else is_function and np.cos

    mixed = vectors[:1] + numbers[1:], matrices[:1] + vectors[1:], vectors[:2] + numbers[2:]
    for values in (vectors, matrices, numbers, *mixed, [3] * len(names)):
        yield [
            x if (own := special(name)) is None else own
            for name, x in zip(names, values, strict=True)
        ]


def parts(result):
    if isinstance(result, (tuple, list)):
        return [x for each in result for x in parts(each)]
    return [result]


def is_float(x):
    return (
        isinstance(x, float | complex | np.number | np.ndarray) and np.result_type(x).kind in "fc"
    )


def as_vector_function(function, arguments):
    """`function` from its float arguments to a vector of its float results, and those arguments."""
    moving = [k for k, each in enumerate(arguments) if is_float(each)]
    results = parts(function(*copy.deepcopy(arguments)))
    kept = [k for k, each in enumerate(results) if is_float(each)]

    def vector(floats):
        given = list(arguments)
        for k, x in zip(moving, floats, strict=True):
            given[k] = x * 1.0
        found = parts(function(*given))
        return np.concatenate([np.ravel(np.real(found[k]) + np.imag(found[k]) / 3) for k in kept])

    return vector, tuple(arguments[k] for k in moving)


def outcome(function, report=lambda *stage: None):
    """The verdict, and the cause if it is a refusal. A fault raises."""
    for arguments in guesses(function):
        try:
            vector, floats = as_vector_function(function, arguments)
            expected = vector(floats)
        except Exception:
            continue
        if floats and expected.size and np.isfinite(expected).all():
            break
    else:
        return "unfit", ""
    if "empty" in function.__name__ or not np.array_equal(expected, vector(floats)):
        return "unfit", ""
    report("crashed or hung", "")
    weights = sample(len(expected), seed=7).astype(expected.dtype)
    try:
        found, pullback = sg.differentiate(vector, target="numpy", cache=False).vjp(floats)
        gradient = pullback(weights)
    except sg.UnsupportedError as refusal:
        assert refusal.location is not None
        return "refused", refusal.problem.splitlines()[0]
    assert_close(found, expected, 1e-7)
    direction = [np.random.default_rng(k).normal(size=np.shape(x)) for k, x in enumerate(floats)]

    def difference(step):
        moved = tuple(x + step * dx for x, dx in zip(floats, direction, strict=True))
        return weights @ (vector(moved) - expected) / step

    try:
        left, right = difference(-STEP), difference(STEP)
    except Exception:
        return "not smooth", ""
    floor = 1e-3 * (1 + np.abs(expected).max())
    if not abs(left - right) < 1e-3 * (abs(right) + floor):
        return "not smooth", ""
    assert_close(flat(gradient) @ flat(direction), (left + right) / 2, 1e-4, floor)
    return "differentiated", ""


def isolated(function):
    def work():
        try:
            writer.send(outcome(function, lambda *stage: writer.send(stage)))
        except Exception:
            writer.send(("failed", traceback.format_exc(-3)))

    reader, writer = multiprocessing.Pipe(duplex=False)
    process, result = multiprocessing.get_context("fork").Process(target=work), ("unfit", "")
    process.start()
    process.join(SECONDS)
    process.kill()
    while reader.poll():
        result = reader.recv()
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("--only", default="", help="a pattern for the names")
    parser.add_argument("--public", action="store_true", help="leave out private functions")
    parser.add_argument("--every", type=int, default=1, help="try one function in so many")
    parser.add_argument("--verbose", action="store_true", help="print each verdict")
    options, tally, causes = parser.parse_args(), Counter(), defaultdict(list)
    warnings.simplefilter("ignore")
    os.chdir(tempfile.mkdtemp())
    found = functions()
    # This loads the library before any fork.
    sg.grad(lambda x: np.sum(x * x)).with_options(target="numpy")(sample(5))
    for name, function in list(found.items())[:: options.every]:
        is_wanted = re.search(options.only, name) and (is_public(name) or not options.public)
        if is_wanted and tally.total() - tally["unfit"] < options.count:
            verdict, detail = isolated(function)
            tally[verdict] += 1
            if verdict == "refused":
                causes[detail].append(function.__name__)
            if options.verbose or verdict not in HARMLESS:
                print(name, verdict, detail, flush=True)
    for cause, names in sorted(causes.items(), key=lambda each: -len(each[1])):
        print(f"{len(names):4} {cause}: {' '.join(names[:12])}")
    print(dict(tally))
    return not tally.keys() <= HARMLESS


if __name__ == "__main__":
    sys.exit(main())
