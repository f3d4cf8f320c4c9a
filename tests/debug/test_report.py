import json
import pickle
from collections import namedtuple
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from support.checker import assert_close, sample

import s2sgrad as sg
from s2sgrad import nn

Point = namedtuple("Point", "x y")


def damp(level):
    shrunk = level * 1e-60
    return shrunk


def model(layer, table, x):
    level = np.sqrt(x)
    for step in range(4):  # noqa: B007
        level = damp(level)
    where = sg.probe(Point(step * 1j, [0.5, 2.0]), "<b>$")
    return level.sum() + layer(x).sum() * table[1, "a"] + where.y[1] ** 2


def make():
    args = nn.Dense(sample(3, 2).astype(np.float32), None, np.tanh), {(1, "a"): 2.0}, np.arange(3.0)
    return sg.watch(sg.differentiate(model, target="numpy"), ".*")(*args)


@pytest.fixture(scope="module")
def report():
    return make()


def test_a_report_prints_as_a_table(report):
    rows = {line.split()[0]: line.split()[1:] for line in str(report).splitlines()}
    line = model.__code__.co_firstlineno
    assert rows["name"] == ["line", "assignments", "dtype", "shape", "norm", "range", "non-finite"]
    assert rows["level"] == [str(line + 3), "5", "float64", "(3,)", "1.732", "1", "to", "1", "0"]
    assert (rows["x"][0], rows["x"][-1]) == (str(line), "1")
    assert rows["layer.kernel"][2:5] == ["float32", "(3,", "2)"]


def test_a_notebook_gets_escaped_html(report):
    assert "<td>&lt;b&gt;$.y[1]</td>" in report._repr_html_()


@pytest.mark.parametrize(
    ("name", "hint"),
    [("levle", "mean 'level'"), ("shrunk", "mean 'damp.shrunk'"), ("qqqq", "has 'layer', 'table'")],
)
def test_an_unknown_name_gets_its_near_misses(report, name, hint):
    for look_up in (report.__getitem__, report.value, report.history, report.plot):
        with pytest.raises(LookupError, match=hint):
            look_up(name)
    assert name not in report
    assert 0 not in report


def test_results_are_copies(report):
    report["level"][:] = 7
    assert (report["level"] == 1).all()


def test_the_plot_follows_a_gradient_below_where_its_square_underflows(report):
    axes = report.plot(ax=Figure().subplots())
    curves = {line.get_label(): line.get_ydata() for line in axes.lines}
    assert list(curves) == ["level", "damp.level", "damp.shrunk"]
    np.testing.assert_allclose(curves["level"], 3**0.5 * 1e-60 ** np.arange(4, -1, -1))
    assert axes.get_yscale() == "log"


def assert_same(loaded, report):
    assert list(loaded) == list(report)
    for name in ("level", "x", "step", "table", "damp.shrunk"):
        assert_close(loaded.history(name), report.history(name))
        assert_close(loaded.value_history(name), report.value_history(name))
    assert loaded["layer"].kernel.dtype == np.float32
    assert_close(loaded["layer"].kernel, report["layer"].kernel, 1e-6)
    assert loaded.value("<b>$").x == 3j
    assert loaded["<b>$"].y == [0, 4]
    assert list(loaded["table"]) == [(1, "a")]


@pytest.mark.parametrize("name", ["report.npz", "no suffix"])
def test_saving_keeps_the_whole_report(report, tmp_path, name):
    report.save(tmp_path / name)
    assert [each.name for each in tmp_path.iterdir()] == [name]
    loaded = sg.load_report(tmp_path / name)
    assert_same(loaded, report)
    assert str(loaded) == str(report)
    loaded.save(tmp_path / name)
    assert_same(sg.load_report(tmp_path / name), report)


def test_a_file_of_format_version_1_opens(report):
    assert_same(sg.load_report(Path(__file__).with_name("report_version_1.npz")), report)


def test_an_empty_report(tmp_path):
    sg.watch(sg.differentiate(damp, target="numpy"))(1.0).save(tmp_path / "empty.npz")
    empty = sg.load_report(tmp_path / "empty.npz")
    assert len(empty) == 0
    assert str(empty).splitlines()[1].startswith("It is empty: a pattern has to match")
    assert not empty.plot(ax=Figure().subplots()).lines


def test_a_failed_save_names_the_path_and_leaves_nothing(report, tmp_path):
    (tmp_path / "folder").mkdir()
    for path in (tmp_path / "missing" / "report.npz", tmp_path / "folder"):
        with pytest.raises(OSError, match=path.name):
            report.save(path)
    assert [each.name for each in tmp_path.iterdir()] == ["folder"]


def first_site_changed(arrays, **changes):
    first, *rest = json.loads(str(arrays["sites"]))
    return {"sites": json.dumps([first | changes, *rest])}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda _: {"format": "other"}, "not a gradient report"),
        (lambda _: {"format_version": 2}, "format version 2.*upgrade"),
        (lambda _: {"values": np.array([print], object)}, "damaged"),
        (lambda _: {"sites": "{"}, "damaged"),
        (lambda a: {"gradients": a["gradients"][:-1]}, "damaged"),
        (lambda a: {"records": a["records"] + 1}, "damaged"),
        (lambda a: {"records": a["records"][:-1]}, "damaged"),
        (lambda a: {"integers": a["integers"] * 10**6}, "damaged"),
        (lambda a: first_site_changed(a, leaves=[["object", 2]]), "damaged"),
        (lambda a: first_site_changed(a, tree=["leaf", 9]), "damaged"),
    ],
)
def test_a_file_that_was_altered(report, tmp_path, change, message):
    report.save(path := tmp_path / "report.npz")
    with np.load(path, allow_pickle=False) as archive:
        arrays = dict(archive)
    np.savez(path, **arrays | change(arrays))
    with pytest.raises(ValueError, match=rf"report\.npz .*{message}"):
        sg.load_report(path)


def test_a_file_that_is_cut_short_or_has_a_wrong_byte(report, tmp_path):
    report.save(path := tmp_path / "report.npz")
    whole = path.read_bytes()
    for at in range(0, len(whole), 41):
        path.write_bytes(whole[:at])
        with pytest.raises(sg.S2SGradError):
            sg.load_report(path)
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :])
        try:
            loaded = sg.load_report(path)
        except sg.S2SGradError:
            continue
        assert str(loaded) == str(report)


def test_foreign_files(tmp_path):
    np.savez(tmp_path / "a.npz", x=np.ones(2))
    np.save(tmp_path / "b.npy", np.ones(2))
    (tmp_path / "c.npz").write_bytes(pickle.dumps({}))
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match="not a gradient report"):
            sg.load_report(path)
    with pytest.raises(FileNotFoundError):
        sg.load_report(tmp_path / "missing.npz")


@dataclass(frozen=True)
class Key:
    number: int


def test_a_key_that_is_an_object_is_saved_as_its_repr(tmp_path):
    f = sg.differentiate(lambda table: 3 * sum(table.values()), target="numpy")
    sg.watch(f, "table")({Key(1): 2.0}).save(tmp_path / "report.npz")
    assert sg.load_report(tmp_path / "report.npz")["table"] == {"Key(number=1)": 3}
