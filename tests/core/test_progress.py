"""A long compilation shows itself to a person, and to nobody else."""

import io
import threading

import pytest

from s2sgrad.core import progress


class Stream(io.StringIO):
    def __init__(self, is_terminal):
        super().__init__()
        self.is_terminal, self.is_written = is_terminal, threading.Event()

    def isatty(self):
        return self.is_terminal

    def flush(self):
        self.is_written.set()


class Cell(Stream):
    __module__ = "ipykernel.iostream"


def shown(stream, monkeypatch, patience, longest):
    monkeypatch.setattr(progress, "PATIENCE", patience)
    monkeypatch.setattr(progress, "TICK", 0.01)
    monkeypatch.setattr("sys.stderr", stream)
    with (
        progress.History("model_grad").start("").running("translating"),
        progress.phase("lowering"),
    ):
        stream.is_written.clear()
        stream.is_written.wait(longest)
    return stream.getvalue()


@pytest.mark.parametrize("stream", [Stream(True), Cell(False)], ids=["terminal", "notebook"])
def test_it_names_its_phase_and_is_then_erased(stream, monkeypatch):
    *lines, blank, end = shown(stream, monkeypatch, 0, 60).split("\r")
    assert any(each.startswith("s2sgrad is compiling model_grad: lowering (") for each in lines)
    assert (blank.strip(), end) == ("", "")


def test_a_pipe_and_a_short_compilation_get_nothing(monkeypatch):
    assert shown(Stream(False), monkeypatch, 0, 0.1) == ""
    assert shown(Stream(True), monkeypatch, 1000, 0.1) == ""
