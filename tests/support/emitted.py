"""Questions about emitted source."""

import ast

import s2sgrad as sg


def gradient_source(function, *args, **options):
    return sg.differentiate(function, **{"target": "cpu", **options}).value_and_grad.source(*args)


def code(source):
    """Without its comments, which quote the user's lines."""
    return ast.unparse(ast.parse(source))


def loops(source):
    return [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.For | ast.While)]


def inside_loops(source):
    return "\n".join(ast.unparse(loop) for loop in loops(source))


def allocates(source):
    calls = ("np.empty(", "np.zeros(", "np.full(", "np.array(", ".copy()")
    return any(call in source for call in calls)
