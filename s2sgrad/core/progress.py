"""Times the phases of each compilation, and shows a long one to a person who is waiting."""

import contextlib
import sys
import threading
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from contextvars import ContextVar

from s2sgrad.core.packages import package_of

# In seconds: how long a compilation stays silent, and how often its line is then written.
PATIENCE, TICK = 3.0, 0.5
_MOST_KEPT, _MOST_NAMED = 8, 6

_current: ContextVar["Compilation | None"] = ContextVar("compilation", default=None)


class History:
    """The latest compilations of one function."""

    def __init__(self, name: str) -> None:
        self.name, self.count = name, 0
        self._latest: deque[Compilation] = deque(maxlen=_MOST_KEPT)

    def start(self, reason: str) -> "Compilation":
        self.count += 1
        self._latest.append(compilation := Compilation(self, self.count, reason))
        return compilation

    def __str__(self) -> str:
        return "\n".join(map(str, list(self._latest)))


class Compilation:
    def __init__(self, history: History, number: int, reason: str) -> None:
        self.history, self.number, self.reason = history, number, reason
        self.seconds: dict[str, float] = defaultdict(float)
        # The helpers for which some step was run, and how many steps came from the cache.
        self.helpers: dict[str, None] = {}
        self.reused = 0
        self._phase, self._since = "", 0.0

    @contextlib.contextmanager
    def running(self, phase: str) -> Iterator[None]:
        """The time of a phase leaves out that of the phases inside it."""
        is_outermost, token = _current.get() is None, _current.set(self)
        outer = self._switch(phase)
        try:
            with self._shown() if is_outermost and _is_watched() else contextlib.nullcontext():
                yield
        finally:
            self._switch(outer)
            _current.reset(token)

    def _switch(self, phase: str) -> str:
        outer, now = self._phase, time.perf_counter()
        if outer:
            self.seconds[outer] += now - self._since
        self._phase, self._since = phase, now
        return outer

    @contextlib.contextmanager
    def _shown(self) -> Iterator[None]:
        stream, is_done = sys.stderr, threading.Event()
        start = time.perf_counter() - sum(self.seconds.values())

        def show() -> None:
            width = 0
            while not is_done.wait(TICK):
                if (passed := time.perf_counter() - start) >= PATIENCE:
                    line = (
                        f"s2sgrad is compiling {self.history.name}: {self._phase} ({passed:.0f} s)"
                    )
                    width = max(width, len(line))
                    print(f"\r{line:<{width}}", end="", file=stream, flush=True)
            if width:
                print(f"\r{'':<{width}}\r", end="", file=stream, flush=True)

        (ticker := threading.Thread(target=show, name="s2sgrad-progress", daemon=True)).start()
        try:
            yield
        finally:
            is_done.set()
            ticker.join()

    def __str__(self) -> str:
        seconds = dict(self.seconds)
        lines = [f"compilation {self.number}, {sum(seconds.values()):.2f} s: {self.reason}"]
        lines += [f"    {phase}: {amount:.2f} s" for phase, amount in seconds.items()]
        if self.reused:
            names = [*self.helpers][:_MOST_NAMED] + ["..."] * (len(self.helpers) > _MOST_NAMED)
            lines.append(f"    helpers not from the cache: {', '.join(names) or 'none'}")
        return "\n".join(lines)


@contextlib.contextmanager
def phase(name: str) -> Iterator[None]:
    """Counts the time towards that phase of the compilation that is running, if one is."""
    current = _current.get()
    with contextlib.nullcontext() if current is None else current.running(name):
        yield


def note_step(helper: str, *, is_reused: bool) -> None:
    if (current := _current.get()) is not None:
        current.reused += is_reused
        current.helpers.update({} if is_reused else {helper: None})


def _is_watched() -> bool:
    """Whether standard error is a terminal or a notebook's cell."""
    with contextlib.suppress(AttributeError, ValueError):  # It may be None, or closed.
        return package_of(type(sys.stderr)) == "ipykernel" or sys.stderr.isatty()
    return False
