import re
import runpy
from pathlib import Path

import mpmath
import pytest

ROOT = Path(__file__).parent.parent
FIT = {"a": 0.54016, "b": 0.027165, "c": 0.79639, "d": 0.023695, "h0": 34.602, "l0": 5.8445}


def test_the_quickstart_reaches_the_fit_that_scipys_integrator_gives(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "examples" / "quickstart.py"), run_name="__main__")
    printed = capsys.readouterr().out
    found = {name: float(value) for name, value in re.findall(r"(\w+) = (\S+) +\+/-", printed)}
    assert found == pytest.approx(FIT, rel=1e-4)
    assert "sum of squares = 2.01866" in printed


def test_the_digits_classifier_reaches_97_percent(capsys):
    runpy.run_path(str(ROOT / "examples" / "digits.py"), run_name="__main__")
    printed = capsys.readouterr()
    assert float(re.search(r"test accuracy: (\S+)%", printed.out)[1]) >= 97
    assert "20/20" in printed.err


def test_the_debugging_example_finds_both_faults(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    runpy.run_path(str(ROOT / "examples" / "debugging.py"), run_name="__main__")
    printed = capsys.readouterr().out
    small, orthogonal = map(float, re.findall(r"first state gets (\S+)", printed))
    assert small < 1e-15 < 1e-3 < orthogonal
    assert re.search(r"enters the value at sqrt\n.*\n +outflow = leak", printed)
    assert "the level is -" in printed
    assert (tmp_path / "vanishing_gradient.png").stat().st_size


def test_the_sampler_covers_the_true_weights():
    weights, chain = runpy.run_path(str(ROOT / "examples" / "sampler.py"))["main"]()
    assert (abs(chain.mean(0) - weights) < 4 * chain.std(0)).all()
    assert (chain.std(0) < 0.5).all()


def main_of(name):
    return runpy.run_path(str(ROOT / "examples" / f"{name}.py"))["main"]()


def test_bratus_problem_has_its_closed_form():
    def exact(rate):
        angle = mpmath.findroot(lambda x: x - mpmath.sqrt(2 * rate) * mpmath.cosh(x / 4), 2)
        return 2 * mpmath.log(mpmath.cosh(angle / 4))

    slope = (exact(2.0001) - exact(1.9999)) / 2e-4
    assert main_of("boundary_value") == pytest.approx((float(exact(2)), float(slope)), rel=1e-6)


def test_the_orbit_closes():
    steps, error = main_of("taylor_integrator")
    assert steps < 60 and error < 1e-12


def test_the_force_field_is_recovered():
    assert main_of("force_field") == pytest.approx([0.8, 1.7, 1.2], abs=0.01)
