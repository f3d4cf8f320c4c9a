import runpy
from pathlib import Path


def test_the_list_of_supported_functions_is_current():
    script = runpy.run_path(str(Path(__file__).parents[1] / "docs" / "list_supported.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["current"]()
