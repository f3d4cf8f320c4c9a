"""Makes a failing trial small, by leaving out calls, statements and parts of its result."""

import ast
import re
from dataclasses import replace


def reduced(trial, fails):
    """`fails` says whether a trial still has the fault."""
    position, has_shrunk = 0, False
    while True:
        candidates = list(_smaller(trial))
        if position >= len(candidates):
            if not has_shrunk:
                return trial
            position, has_shrunk = 0, False
        elif _is_python(candidates[position]) and fails(candidates[position]):
            trial, has_shrunk = candidates[position], True
        else:
            position += 1


def _is_python(trial):
    try:
        compile(trial.source(), "<trial>", "exec")
    except SyntaxError:
        return False
    return True


def _smaller(trial):
    calls, (*lines, last) = trial.calls, trial.body
    for k in range(len(calls) * (len(calls) > 1)):
        yield replace(trial, calls=calls[:k] + calls[k + 1 :])
    tree = ast.parse("\n".join(lines))
    for node in (each for each in ast.walk(tree) if isinstance(each, ast.stmt)):
        # Without the step of its counter, a `while` would never end.
        if re.fullmatch(r" *i\d \+= 1", lines[node.lineno - 1]):
            continue
        before, after = lines[: node.lineno - 1], lines[node.end_lineno :]
        yield replace(trial, body=(*before, *after, last))
        # The body of a branch can stand in its place.
        if isinstance(node, ast.If | ast.Try):
            body = [x[4:] for x in lines[node.lineno : node.body[-1].end_lineno]]
            yield replace(trial, body=(*before, *body, *after, last))
    for part in ast.iter_child_nodes(result := ast.parse(last).body[0].value):
        if isinstance(part, ast.expr) and isinstance(result, ast.Tuple | ast.BinOp):
            yield replace(trial, body=(*lines, f"return {ast.unparse(part)}"))
    if trial.is_large:
        yield replace(trial, is_large=False)
    if trial.memory:
        yield replace(trial, memory=None)
