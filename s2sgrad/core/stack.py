"""Raises the recursion limit for the compiler, which takes many frames for each of the user's."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

EXTRA_FRAMES = 3000


class _Limit:
    def __init__(self) -> None:
        self._lock, self._entered, self._users = threading.Lock(), 0, 0

    @contextmanager
    def raised(self) -> Iterator[None]:
        with self._lock:
            self._users = self.users()
            self._entered += 1
            sys.setrecursionlimit(self._users + EXTRA_FRAMES)
        try:
            yield
        finally:
            with self._lock:
                self._entered -= 1
                if not self._entered:
                    sys.setrecursionlimit(self._users)

    def users(self) -> int:
        """The limit as the user has set it."""
        return self._users if self._entered else sys.getrecursionlimit()


recursion_limit = _Limit()
