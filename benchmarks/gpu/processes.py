"""A case's process, and the two things that it can say to the one that started it."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import threading
import time

READY, RESULT = "ready", "result: "
# A tool that is there but cannot be used: XLA without a flag, the sanitizer without the card.
UNUSABLE = re.compile("Unknown flags? in XLA_FLAGS|Device not supported")


def report(**fields):
    """Later fields add to earlier ones, which outlive a crash."""
    print(RESULT + json.dumps(fields), flush=True)


def wait_for_turn():
    print(READY, flush=True)
    if not sys.stdin.readline():
        sys.exit("no turn was given")


class Case:
    def __init__(self, name, command, limit, **environment):
        self.name, self.command, self.limit = name, [str(each) for each in command], limit
        self.environment = environment
        self.process, self.result, self.waiting = None, {}, False
        self.paused, self.last_line, self.unusable, self.wall = threading.Event(), "", None, 0.0

    def start(self, log, deadline):
        """Runs it until it ends, or waits for its turn."""
        if time.monotonic() >= deadline:
            self.result = {"status": "not run", "note": "the deadline had passed"}
            return
        self.process = subprocess.Popen(
            self.command,
            env=os.environ | self.environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            bufsize=1,
            process_group=0,
        )
        threading.Thread(target=self._read, args=[log], daemon=True).start()
        self._wait(self.limit, deadline)

    def take_turn(self, limit, deadline):
        self.waiting = False
        if self.process.poll() is None:
            self.paused.clear()
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.write("go\n")
        self._wait(limit, deadline)

    def kill(self):
        if self.process and self.process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)

    def _read(self, log):
        with open(log, "w", buffering=1) as file:
            for line in self.process.stdout:
                file.write(line)
                if line.strip() == READY:
                    self.waiting = True
                    self.paused.set()
                elif line.startswith(RESULT):
                    with contextlib.suppress(ValueError):
                        self.result |= json.loads(line.removeprefix(RESULT))
                elif line.strip() and not line.startswith("Extension modules:"):
                    self.last_line = line.strip("= \n")[:300]
                    self.unusable = self.unusable or UNUSABLE.search(line)
        self.process.wait()
        self.paused.set()

    def _wait(self, limit, deadline):
        start = time.monotonic()
        in_time = self.paused.wait(max(0.0, min(limit, deadline - start)))
        self.wall += time.monotonic() - start
        if in_time and self.waiting:
            return
        self.kill()
        self.paused.wait(5)  # Until it has let go of the card.
        self.waiting, code = False, self.process.returncode
        if not in_time:
            self.result |= {"status": "failed", "note": f"out of time, after: {self.last_line}"}
        elif code and self.unusable:
            self.result |= {"status": "absent", "note": self.unusable[0]}
        elif code:
            self.result |= {"status": "failed", "note": f"exit {code}: {self.last_line}"}
        self.result = {"status": "passed", "note": self.last_line, **self.result}
        self.result["wall"] = round(self.wall, 1)
