"""The manual's code runs, and its lists are current."""

import re
import runpy
import shlex
from pathlib import Path

import pytest

from s2sgrad.command_line.main import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MODEL = """
import numpy as np
import s2sgrad as sg

@sg.differentiate
def energy(x, stiffness=2.0):
    return stiffness * np.sum(x**2)
"""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def test_the_list_of_supported_functions_is_current():
    script = runpy.run_path(str(ROOT / "docs" / "list_supported.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["current"]()


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [x for x in PAGES if blocks(x, "py(?:thon)?")], ids=lambda x: x.stem
)
def test_python_blocks(page, tmp_path, monkeypatch, capsys):
    """A `py` block is an excerpt: of what the page prints, or of the package."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    script = tmp_path / "page.py"
    script.write_text("\n".join(blocks(page, "python")), "utf-8")
    runpy.run_path(str(script), run_name="__main__")
    texts = [capsys.readouterr().out, *(x.read_text("utf-8") for x in ROOT.glob("s2sgrad/**/*.py"))]
    for excerpt in blocks(page, "py"):
        assert any(excerpt in each for each in texts)


COMMANDS = [
    line
    for page in PAGES
    for block in blocks(page, "sh")
    for line in re.findall(r"^python -m s2sgrad (.*)", block, re.M)
]


@pytest.mark.parametrize("command", COMMANDS)
def test_commands(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("S2SGRAD_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "model.py").write_text(MODEL)
    assert not main(shlex.split(command))
