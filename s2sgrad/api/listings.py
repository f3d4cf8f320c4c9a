"""Text that a notebook shows with syntax highlighting."""

from typing import Any


class Listing(str):
    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(self)

    def _repr_html_(self) -> str | None:
        try:
            from pygments import highlight
            from pygments.formatters import HtmlFormatter
            from pygments.lexers import PythonLexer
        except ImportError:  # IPython brings Pygments, and any other front end shows the text.
            return None
        # A dark theme's own colour of text would be lost on the light background.
        formatter = HtmlFormatter(noclasses=True, prestyles="color: #000; background: #f8f8f8")
        return str(highlight(self, PythonLexer(), formatter))
