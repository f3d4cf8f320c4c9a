"""A new `Function` finds the work of an earlier one on disk, unless anything differs."""

import collections
import errno
import os
import subprocess
import sys

import numpy as np
import pytest
from support.checker import assert_close, module_from, sample

import s2sgrad as sg
from s2sgrad.api import derivation
from s2sgrad.backends.llvm import machine_code
from s2sgrad.command_line.main import main
from s2sgrad.core import disk
from s2sgrad.runtime import specializations

POWER = 2
Parts = collections.namedtuple("Parts", "x label")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("S2SGRAD_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def forbid_work(monkeypatch):
    def forbid():
        for owner, name in [
            (derivation.Derivation, "program"),
            (specializations, "lower"),
            (machine_code, "_compile"),
        ]:
            monkeypatch.setattr(owner, name, lambda *_, **__: pytest.fail("the cache was not used"))

    return forbid


def model(parts, k):
    if parts.x[0] > 5:
        raise KeyError(f"too large: {parts.x[0]}")
    return np.sum(parts.x**POWER) * parts.x[k]


@pytest.mark.parametrize("transform", [sg.differentiate, sg.grad, sg.value_and_grad, sg.hessian])
def test_a_warm_start_does_no_work(transform, target, forbid_work):
    def fresh():
        return transform(sg.differentiate(model, target=target))

    wanted = fresh()(Parts(sample(6), "a"), 1)
    forbid_work()
    actual = fresh()(Parts(sample(6), "a"), 1)
    assert type(actual) is type(wanted)
    assert_close(actual, wanted, 0)
    with pytest.raises(IndexError, match="index 9"):
        fresh()(Parts(sample(6), "a"), 9)
    with pytest.raises(KeyError, match=r"too large: 7\.0"):
        fresh()(Parts(np.full(6, 7.0), "a"), 1)


def test_what_a_gradient_carries_over_is_this_calls(forbid_work):
    sg.grad(model)(Parts(sample(6), "first"), 1)
    forbid_work()
    assert sg.grad(model)(Parts(sample(6), "second"), 1).label == "second"


def test_a_pullback(forbid_work):
    wanted = sg.vjp(model)(Parts(sample(6), "a"), 1)[1](2.0)
    forbid_work()
    assert_close(sg.vjp(model)(Parts(sample(6), "a"), 1)[1](2.0), wanted, 0)


def test_nothing_stale_is_found(monkeypatch, tmp_path):
    def slope(function, x=2.0, **options):
        return sg.differentiate(function, target="numpy", **options).grad(x, 5.0)

    def power(x, y):
        return x**POWER * y

    assert (slope(power), slope(power, wrt=1)) == (20, 4)
    assert slope(power, np.float32(2)).dtype == np.float32
    monkeypatch.setitem(globals(), "POWER", 3)
    assert slope(power) == 60
    for factor in (3, 40):
        text = f"def helper(x):\n    return {factor} * x\ndef f(x, y):\n    return helper(x)\n"
        assert slope(module_from(tmp_path / "edited.py", text).f) == factor


def test_damaged_entries_are_made_again(folder):
    wanted = sg.grad(model)(Parts(sample(6), "a"), 1)
    entries = list(folder.iterdir())
    assert len(entries) >= 3
    for k, entry in enumerate(entries):
        text = entry.read_bytes()
        entry.write_bytes(text[: len(text) // 2] if k % 2 else text.replace(b"e", b"a"))
    assert_close(sg.grad(model)(Parts(sample(6), "a"), 1), wanted, 0)


def test_a_cache_that_is_off_or_unusable(folder):
    arguments = Parts(sample(6), "a"), 1
    wanted = sg.differentiate(model, cache=False).grad(*arguments)
    assert not folder.exists()
    folder.write_text("a file is in the way")
    assert_close(sg.grad(model)(*arguments), wanted, 0)


SCRIPT = """
import sys
import numpy as np
from scipy import special
import s2sgrad as sg

def depth(x, n):
    return x if n == 0 else np.sin(depth(x, n - 1))

def f(a, n):
    print("called")
    return np.linalg.solve(a @ a.T + np.eye(len(a)), special.erf(a)).sum() + depth(a[0, 0], n)

print(sg.grad(f)(np.linspace(0, 1, 1600).reshape(40, 40), 3).sum())
print("numba.np.arraymath" in sys.modules)
"""


def test_another_process_links_the_code_without_compiling(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, tmp_path / "script.py"]
    cold, warm = (
        subprocess.check_output(command, env=environment, text=True).split() for _ in "12"
    )
    assert cold[:2] == warm[:2]
    assert (cold[2], warm[2]) == ("True", "False")


WRITER = """
import os, signal, sys
import numpy as np
import s2sgrad as sg

if sys.argv[1] == "killed":
    os.replace = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
if sys.argv[1] == "full":
    import resource
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

def f(x):
    return np.sum(x**3)

print(sg.grad(f)(np.arange(6.0)).sum())
"""


def test_writers_that_race_die_or_find_the_disk_full(tmp_path, folder, capsys):
    (tmp_path / "writer.py").write_text(WRITER)

    def run(*modes):
        commands = ([sys.executable, "-B", tmp_path / "writer.py", mode] for mode in modes)
        writers = [subprocess.Popen(each, stdout=subprocess.PIPE, text=True) for each in commands]
        return [each.communicate()[0].strip() for each in writers]

    assert run("killed", "full") == ["", "165.0"]
    assert [each.suffix for each in folder.iterdir()] == [".draft"]
    assert run("plain", "plain", "plain") == ["165.0"] * 3
    assert not any(each.stat().st_mode & 0o077 for each in [folder, *folder.iterdir()])
    (folder / "notes.entry").write_text("not ours")
    count = len(disk.entries())
    assert main(["cache", "info"]) == main(["cache", "clear"]) == 0
    assert capsys.readouterr().out.count(f" {count} entries") == 2
    assert [each.name for each in folder.iterdir()] == ["notes.entry"]


def test_the_cache_is_bounded_private_and_may_be_read_only(folder, monkeypatch):
    monkeypatch.setattr(disk, "MOST_BYTES", 10_000)
    keys = [disk.digest(k) for k in range(30)]
    for k, key in enumerate(keys):
        disk.write(key, "x" * 1000)
        os.utime(folder / f"{key}.entry", (k, k))
    assert sum(each.st_size for each in disk.entries().values()) <= 10_100
    assert [disk.read(key) is not None for key in (keys[0], *keys[-2:])] == [False, True, True]
    (folder / f"{keys[-1]}.entry").chmod(0o666)
    assert disk.read(keys[-1]) is None

    def read_only(*_, **__):
        raise OSError(errno.EROFS, "read-only")

    # Permissions would not stop a test that runs as root.
    for name in ("open", "utime", "unlink"):
        monkeypatch.setattr(os, name, read_only)
    disk.write(keys[0], "new")
    found = disk.read(keys[0]), disk.read(keys[-2])
    monkeypatch.undo()
    assert found == (None, "x" * 1000)


def test_a_process_from_before_an_upgrade_has_keys_of_its_own(monkeypatch):
    def key(at_import, now):
        monkeypatch.setattr(disk, "_AT_IMPORT", at_import)
        monkeypatch.setattr(disk, "_stamps", lambda: now)
        return disk._compiler.__wrapped__()

    assert len({key("old", "old"), key("old", "new"), key("new", "new")}) == 3
