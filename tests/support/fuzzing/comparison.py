"""Makes each call of a trial in CPython and compiled, and compares all that can be seen."""

import contextlib
import copy
import io
import re
import tempfile
import warnings
from types import SimpleNamespace

import numpy as np

import s2sgrad as sg
from s2sgrad.core.errors import S2SGradError
from support.fuzzing.inputs import MOVING, PRELUDE, Inputs
from support.fuzzing.judge import as_large

FRACTION = re.compile(r"(-?\d+\.\d*(?:e[-+]\d+)?|-?\d+e[-+]\d+)")


class MismatchError(AssertionError):
    def __init__(self, place, found, expected):
        super().__init__(f"{place}: expected {expected!r:.400}, got {found!r:.400}")
        self.place = place


def compare(place, found, expected, tolerance=1e-9):
    """Numbers are compared by value, whatever their types."""
    if isinstance(expected, SimpleNamespace):
        found, expected = vars(found), vars(expected)
    if isinstance(expected, list | tuple | dict):
        keys = list(expected) if isinstance(expected, dict) else range(len(expected))
        is_alike = type(found) is type(expected) and len(found) == len(expected)
        if not is_alike or (isinstance(found, dict) and list(found) != keys):
            raise MismatchError(place, found, expected)
        for key in keys:
            if not (
                type(found[key]) is type(expected[key]) is float and found[key] == expected[key]
            ):
                compare(f"{place}[{key!r}]", found[key], expected[key], tolerance)
    elif expected is None or isinstance(expected, str):
        if found != expected:
            raise MismatchError(place, found, expected)
    else:
        ours, theirs = np.asarray(found, float), np.asarray(expected, float)
        margin = tolerance * np.abs(theirs).max(initial=1.0)
        if ours.shape != theirs.shape or not np.all(np.abs(ours - theirs) <= margin):
            raise MismatchError(place, found, expected)


def _printed(text):
    """Fractions may differ by rounding, but `1`, `1.0` and `True` are different words."""
    return [float(x) if k % 2 else x for k, x in enumerate(FRACTION.split(text))]


def observe(run, inputs):
    """What `run` gives or raises, prints, and leaves behind."""
    result = raised = None
    with contextlib.redirect_stdout(io.StringIO()) as out, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            result = run(*inputs.arguments.values())
        except S2SGradError:
            raise
        except (Exception, SystemExit) as error:
            raised = error
    seen = {"raised": raised and type(raised).__name__, "printed": _printed(out.getvalue())}
    seen |= {"streams": inputs.streams()} | copy.deepcopy({"result": result, "data": inputs.data()})
    # A write to a result shows whatever it is a view of.
    for k, each in enumerate(result if isinstance(result, tuple) else ()):
        if isinstance(each, np.ndarray) and each.ndim and each.flags.writeable:
            each += k
    return seen | {"views": [result, inputs.data()]}, raised


class Comparison:
    def __init__(self, trial, target):
        self.trial, self.names = trial, trial.parameters()
        self.moving = [name for name in self.names if name in trial.wrt] or ["x"]
        self.plain, ours = (sg.from_source(PRELUDE + trial.source(), {}) for _ in range(2))
        self.namespaces = self.plain.__globals__, ours.__globals__
        options = {
            "wrt": tuple(map(self.names.index, self.moving)),
            "target": target,
            "cache": False,
        }
        self.compiled = sg.differentiate(ours, memory=trial.memory, **options)
        self.refusal = None

    def outcome(self):
        """A fault raises. "unfair" is for a trial that rounding could decide."""
        with tempfile.TemporaryDirectory() as self.folder, as_large(self.trial.is_large):
            try:
                checked = [self.check(call) for call in self.trial.calls]
            except sg.UnsupportedError as refusal:
                if refusal.location is None:
                    raise
                self.refusal = refusal
                return "refused"
        return "passed" if any(checked) else "unfair"

    def inputs(self, call, step=0.0):
        return Inputs(self.names, self.moving, call, self.folder, step)

    def python(self, call, step=0.0):
        return observe(self.plain, self.inputs(call, step))[0]

    def is_fair(self, call, expected):
        """Rounding disturbs all the arguments, and not only those that are differentiated."""
        try:
            for step in (1e-12, -1e-12):
                nearby = Inputs(self.names, MOVING, call, self.folder, step)
                compare("nearby", observe(self.plain, nearby)[0], expected)
        except MismatchError:
            return False
        return True

    def check(self, call):
        for namespace in self.namespaces:
            exec(call.change, namespace)
        expected = self.python(call)
        if not self.is_fair(call, expected):
            return False
        inputs = self.inputs(call)
        found, raised = observe(self.runner(call.mode, inputs.tangents), inputs)
        if found["raised"] != expected["raised"]:
            raise MismatchError("raised", raised, expected["raised"]) from raised
        if call.mode != "plain":
            # A derivative has the effects of the call, and leaves the arguments alone.
            del expected["views"], found["views"]
            expected["data"] = self.inputs(call).data()
            if not raised:
                found["result"], *slopes = found["result"]
                self.check_slopes(call, expected["result"], slopes)
        compare(call.mode, found, expected)
        return True

    def runner(self, mode, tangents):
        """For a derivative, it gives the value and then the derivatives along the tangents."""
        f, line = self.compiled, [tangents[name] for name in self.moving]

        def along(gradient):
            return sum(np.sum(x * y) for x, y in zip(gradient, line, strict=True))

        def paired(arguments):
            pairs = zip(self.names, arguments, strict=True)
            return [y for k, x in pairs for y in ([x, tangents[k]] if k in tangents else [x])]

        def gradient(*arguments):
            value, gradient = f.value_and_grad(*arguments)
            return value, along(gradient)

        def pullback(*arguments):
            value, pull = f.vjp(*arguments)
            return value, along(pull(3.0)) - along(pull(2.0))

        def forward(*arguments):
            return f.jvp(*paired(arguments))

        def second_order(*arguments):
            (value, gradient), (_, product) = f.value_and_grad.jvp(*paired(arguments))
            return value, along(gradient), along(product)

        derivatives = {"gradient": gradient, "pullback": pullback, "forward": forward}
        return {"plain": f, "second order": second_order, **derivatives}[mode]

    def check_slopes(self, call, value, slopes):
        """Against central differences, where those of two widths agree and there is no kink."""
        estimates = []
        for step in (1e-4, 2e-5):
            above, below = (self.python(call, each)["result"] for each in (step, -step))
            if above is None or below is None:
                return
            estimates.append([(above - below) / (2 * step), (above - 2 * value + below) / step**2])
        (slope, curvature), (finer_slope, finer_curvature) = estimates
        if np.allclose([slope, curvature], [finer_slope, finer_curvature], [1e-5, 1e-3], [0, 1e-3]):
            compare("slope", slopes[0], finer_slope, 1e-5)
            compare("curvature", slopes[1:], [curvature][: len(slopes) - 1], 3e-3)
