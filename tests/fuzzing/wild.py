"""Feed the frontend NumPy's and SciPy's own Python: `python tests/fuzzing/wild.py 1000`.

A function counts if CPython can run it on guessed arguments. It then has to be refused at a line,
or to give CPython's result. Each runs in a process of its own, since a guess may crash C code.
"""

import argparse
import copy
import importlib
import inspect
import multiprocessing
import os
import pkgutil
import re
import sys
import tempfile
import traceback
import warnings
from collections import Counter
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
    *(f"scipy.{name}" for name in ("sparse", "spatial", "special", "stats")),
]
OTHER_MODULES = re.compile(r"test|io|format|datasource|print|plot|precompute|gen|utils_impl|ctypes")
OTHER_WORK = re.compile(
    r"\b(open|print|input|exec|eval|os|sys|file|fid|fname|path|plt|random|rng|time|setattr|MapWrapper)\b"
)
INTEGERS = re.compile(r"[nmkNMKij]\d?|n_?[a-z]{2,}|order|deg|degree|size|dim|window_length")
FUNCTIONS = re.compile(r"f|fun|func|function|callback")
SECONDS = 30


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
            for function in map(inspect.unwrap, filter(inspect.isroutine, list(things))):
                if _is_numerical(function, entry.name):
                    found[f"{entry.name}.{function.__name__}"] = function
    return dict(sorted(found.items()))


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


def as_users(function):
    """s2sgrad would take the original for a library's, and not read it."""
    twin = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    twin.__defaults__, twin.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
    twin.__module__ = __name__
    return twin


def guesses(function):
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


def outcome(function, report=lambda stage: None):
    """ "unfit", "refused" or "translated". A fault raises."""
    for arguments in guesses(function):
        try:
            expected = function(*copy.deepcopy(arguments))
            break
        except Exception:
            continue
    else:
        return "unfit"
    pristine = copy.deepcopy(arguments)
    report("crashed or hung")
    try:
        found = sg.differentiate(as_users(function), target="numpy", cache=False)(*arguments)
    except sg.UnsupportedError as refusal:
        assert refusal.location is not None
        return "refused"
    first, second = flat(expected), flat(function(*pristine))
    is_repeatable = np.array_equal(first, second, equal_nan=first.dtype.kind in "fc")
    if first.dtype.kind in "SU":
        assert np.array_equal(flat(found), first)
    elif is_repeatable and "empty" not in function.__name__:
        assert_close(flat(found), flat(expected), 1e-7)
    return "translated"


def isolated(function):
    def work():
        try:
            writer.send(outcome(function, writer.send))
        except Exception:
            writer.send(f"failed\n{traceback.format_exc(-3)}")

    reader, writer = multiprocessing.Pipe(duplex=False)
    process, result = multiprocessing.get_context("fork").Process(target=work), "unfit"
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
    options, tally = parser.parse_args(), Counter()
    warnings.simplefilter("ignore")
    os.chdir(tempfile.mkdtemp())
    sg.grad(lambda x: np.sum(x * x)).with_options(target="numpy")(
        sample(5)
    )  # Loads the library before any fork.
    for name, function in functions().items():
        if re.search(options.only, name) and tally.total() - tally["unfit"] < options.count:
            result = isolated(function)
            tally[result.partition("\n")[0]] += 1
            if result not in ("unfit", "refused", "translated"):
                print(name, result, flush=True)
    print(dict(tally))
    return not tally.keys() <= {"unfit", "refused", "translated"}


if __name__ == "__main__":
    sys.exit(main())
