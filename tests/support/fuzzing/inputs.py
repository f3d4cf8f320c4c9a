"""The arguments and globals of a composed program, and all that can be seen of them afterwards."""

import io
import itertools
import queue
import re
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

# These may be differentiated.
MOVING = ["x", "s", "m", "xs", "w", "z"]
DATA = [*MOVING, "whole", "flags", "items", "table", "log"]
STREAMS = ["waiting", "scarce", "text", "out", "counter", "rng", "path"]
ANSWERS = 4000

PRELUDE = """
import queue
from pathlib import Path
import numpy as np
import s2sgrad as sg

RATE, STEPS, SHIFT, WEIGHTS = 0.3, 2, np.array([0.1, 0.2, 0.4]), [0.5, 0.25]
CONFIG = {"gain": 0.7, "mode": "fast"}

class Settings:
    scale = 0.9

def damped(value, rate=0.6):
    return np.sin(rate * value)

def scaling(factor):
    return lambda value: np.cos(factor * value)

scaled = scaling(0.8)

def asks(counter, value):
    if next(counter) % 3 == 0:
        return 0.5 * value
    return np.sin(value + next(counter))

def checked(target, value):
    target[0] = np.sin(value)
    if value > 0.613:
        raise ValueError("too large")
    target[1] *= 0.5
    return target[2]
"""


class Call(NamedTuple):
    mode: str
    size: int
    seed: int
    layout: str = "C"
    change: str = ""  # Run among the program's globals before the call.


def names_in(source):
    used = {"x", *re.findall(r"(?<![.\w'])\w+", source)}
    return [name for name in DATA + STREAMS if name in used]


def laid_out(values, layout):
    """An equal array, and all the memory around it."""
    if layout in ("C", "F"):
        return (array := np.array(values, order=layout)), array
    if layout == "unaligned":
        array = np.zeros(values.nbytes + 1, np.uint8)[1:].view(float).reshape(values.shape)
        array[...] = values
        return array, array
    room, part = {
        "reversed": (lambda n: n, slice(None, None, -1)),
        "strided": (lambda n: 2 * n, slice(1, None, 2)),
        "inner": (lambda n: n + 2, slice(1, -1)),
    }[layout]
    memory = np.full([room(n) for n in values.shape], 7.0)
    array = memory[(part,) * values.ndim]
    array[...] = values
    return array, memory


def _queue_of(values):
    waiting = queue.SimpleQueue()
    for each in values:
        waiting.put(each)
    return waiting


class Inputs:
    """The same call gives equal inputs, but for a `step` along the tangents."""

    def __init__(self, names, moving, call, folder, step=0.0):
        self._moving, self._call, self._folder, self._step = moving, call, folder, step
        self._memory, self.tangents = [], {}
        self.arguments = {name: self._make(name) for name in names}
        np.random.seed(call.seed)

    def _make(self, name):
        n, random = self._call.size, np.random.default_rng([self._call.seed, *name.encode()])

        def array(*shape):
            values = random.uniform(-1, 1, shape)
            if name in self._moving:
                self.tangents[name] = random.uniform(-1, 1, shape)[()]
                values = values + self._step * self.tangents[name]
            if not shape:
                return float(values)
            result, memory = laid_out(values, self._call.layout)
            self._memory.append(memory)
            return result

        def file():
            (path := Path(self._folder, "notes.txt")).write_text("0")
            return str(path)

        return {
            "x": lambda: array(n),
            "s": array,
            "m": lambda: array(n, n),
            "xs": lambda: array(n, n, n),
            "w": lambda: array(n, n),
            "z": lambda: array(n * n + 3),
            "whole": lambda: random.integers(-4, 5, n),
            "flags": lambda: random.random(n) < 0.5,
            "items": lambda: random.random(3).tolist(),
            "table": lambda: {"level": array(), "count": 0, "row": array(n)},
            "log": lambda: SimpleNamespace(level=array(), step=0, values=[], state=array(n)),
            "waiting": lambda: _queue_of(random.random(ANSWERS).tolist()),
            "scarce": lambda: _queue_of(random.random(2).tolist()),
            "text": lambda: io.StringIO("\n".join(map(str, random.random(ANSWERS).round(2)))),
            "out": io.StringIO,
            "counter": lambda: itertools.count(self._call.seed),
            "rng": lambda: random,
            "path": file,
        }[name]()

    def data(self):
        return {"memory": self._memory} | {k: x for k, x in self.arguments.items() if k in DATA}

    def streams(self):
        """Looking uses them up."""
        looks = {
            "waiting": lambda x: [x.get() for _ in range(x.qsize())],
            "scarce": queue.SimpleQueue.qsize,
            "text": io.StringIO.tell,
            "out": io.StringIO.getvalue,
            "counter": next,
            "rng": np.random.Generator.random,
            "path": lambda x: Path(x).read_text(),
        }
        seen = {k: looks[k](x) for k, x in self.arguments.items() if k in STREAMS}
        return seen | {"np.random": np.random.rand()}
