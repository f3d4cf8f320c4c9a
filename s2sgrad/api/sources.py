"""`from_source` defines a function from text, and keeps the text for the frontend to read."""

import ast
import hashlib
import inspect
import linecache
import textwrap
from typing import Any


def from_source(text: str, namespace: dict[str, Any] | None = None) -> Any:
    """Run `text`, and give the last function that it defines, with its source kept.

    Its globals are `namespace`, or else start as a copy of the caller's.
    """
    if not isinstance(text, str):
        raise TypeError(f"from_source takes the text of a function, not {type(text).__name__}")
    text = textwrap.dedent(text) + "\n"
    file = f"<from_source {hashlib.sha256(text.encode(errors='replace')).hexdigest()[:8]}>"
    module = ast.parse(text, file)
    last = module.body[-1] if module.body else None
    names = [each.name for each in module.body if isinstance(each, ast.FunctionDef)]
    is_lambda = isinstance(last, ast.Expr) and isinstance(last.value, ast.Lambda)
    if not names and not is_lambda:
        raise ValueError("the text defines no function: it needs a `def`, or a `lambda` at its end")
    if namespace is None:
        frame = inspect.currentframe()
        namespace = dict(frame.f_back.f_globals) if frame and frame.f_back else {}
    # With no time of modification, `linecache` keeps the entry for good.
    linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
    exec(compile(text, file, "exec", dont_inherit=True), namespace)
    if is_lambda and isinstance(last, ast.Expr):
        return eval(compile(ast.Expression(last.value), file, "eval", dont_inherit=True), namespace)
    return namespace[names[-1]]
