"""Everything that is asked of one program."""

import copy
import math
import os
from unittest import mock

import numpy as np

import s2sgrad as sg
from s2sgrad.autodiff.checkpoints import Budget
from s2sgrad.optimize.dead_code import remove_dead_code
from support.checker import flat, sample
from support.fuzzing import hyperduals


def without_optimiser():
    return mock.patch("s2sgrad.api.derivation.optimize", lambda f, **_: remove_dead_code(f))


def with_snapshots():
    return mock.patch("s2sgrad.api.compiling.Budget", lambda room, _: Budget(room, levels=9))


def as_large(is_large):
    """Threads, vector lanes and guesses about sizes are otherwise kept for large arrays."""
    return mock.patch.dict(os.environ, {"S2SGRAD_ALWAYS_LARGE": "1"} if is_large else {})


class Judge:
    def __init__(self, case, target):
        self.case, self.is_single = case, "float32" in case.precisions
        n, (vectors, matrix), seed = case.size, case.precisions, 10 * case.variant

        def draw(seed):
            shapes, dtypes = [(n,), (n,), (n, n), ()], [vectors, vectors, matrix, "float64"]
            pairs = enumerate(zip(shapes, dtypes, strict=True), seed)
            return [sample(*shape, seed=k).astype(dtype)[()] for k, (shape, dtype) in pairs]

        self.arguments = draw(seed)
        moving = [[x * (k in case.wrt) for k, x in enumerate(draw(seed + j))] for j in (4, 8)]
        self.first, self.second = (tuple(each[k] for k in case.wrt) for each in moving)
        try:
            # Rounding disturbs all the arguments, and not only those that are differentiated.
            hyperduals.derivatives(case.source, self.arguments, draw(seed + 4), draw(seed + 8))
            self.margin, self.peaks = hyperduals.Log.margin, hyperduals.Log.peaks
            self.exact = hyperduals.derivatives(case.source, self.arguments, *moving)
        except (OverflowError, ValueError):
            self.margin, self.peaks = 0, [math.inf]
        self.plain = sg.from_source(case.source, {"np": np, "math": math, "sg": sg})
        self.options = {"wrt": case.wrt, "target": target, "cache": False}
        self.with_tangents = [
            x
            for k, each in enumerate(self.arguments)
            for x in [each, moving[0][k]][: 1 + (k in case.wrt)]
        ]

    def is_fair(self):
        """Rounding could take another branch near a tie, and grows where derivatives do."""
        margin, growth = (1e-3, 1e3) if self.is_single else (1e-7, 1e9)
        return self.margin > margin and max(self.peaks) < growth

    def agree(self, what, found, expected, order):
        # An error in a value reaches every order, in step with the derivative of the next.
        scale = math.prod(self.peaks[1 : order + 1]) ** (1 / max(order, 1)) * max(self.peaks[:2])
        tolerance = (2e-5 if self.is_single else 1e-12) * scale
        np.testing.assert_allclose(
            flat(found), flat(expected), rtol=0, atol=tolerance, err_msg=what
        )

    def gradient(self, what, found):
        for each, k in zip(found, self.case.wrt, strict=True):
            assert (each.shape, each.dtype) == (self.arguments[k].shape, self.arguments[k].dtype)
        slopes = [flat(found) @ flat(line) for line in (self.first, self.second)]
        self.agree(what, slopes, [self.exact.first, self.exact.second], 1)

    def function(self):
        return sg.differentiate(self.plain, **self.options)

    def outcome(self, quick=False):
        """A fault raises. The one refusal that such programs may get is a documented one."""
        try:
            with as_large(self.case.variant % 2):
                self.check(quick)
        except sg.UnsupportedError as refusal:
            if "may share memory" not in refusal.problem:
                raise
            return "refused"
        return "passed"

    def check(self, quick=False):
        """If it is `quick`, the gradient is followed by only one of the other derivatives."""
        before, variant = copy.deepcopy(self.arguments), self.case.variant
        always = [self.forward_over_reverse, self.unoptimised, self.with_snapshots]
        last = [self.forward, self.reverse_twice, self.series, self.forward, self.reverse]
        checks = [*always, last[variant % 5]]
        if quick:
            checks = [self.reverse, [*always, *last[:3]][variant // 2 % 6]]
        for each in self.value_and_writes, *checks:
            each()
        np.testing.assert_array_equal(flat(self.arguments), flat(before))

    def value_and_writes(self):
        ours, theirs = copy.deepcopy(self.arguments), copy.deepcopy(self.arguments)
        found, expected = self.function()(*ours), self.plain(*theirs)
        self.agree("the oracle itself", self.exact.value, expected, 0)
        self.agree("value and writes", [found, ours], [expected, theirs], 0)

    def forward_over_reverse(self):
        (value, gradient), (slope, product) = self.function().value_and_grad.jvp(
            *self.with_tangents
        )
        self.agree("value", value, self.exact.value, 0)
        self.gradient("gradient", gradient)
        self.agree("dot-product identity", slope, flat(gradient) @ flat(self.first), 1)
        self.agree("forward over reverse", flat(product) @ flat(self.second), self.exact.both, 2)

    def unoptimised(self):
        with without_optimiser():
            self.gradient("without the optimiser", self.function().grad(*self.arguments))

    def with_snapshots(self):
        with with_snapshots():
            self.gradient("with snapshots", self.function().vjp(*self.arguments)[1](1.0))

    def forward(self):
        self.agree("forward", self.function().jvp(*self.with_tangents)[1], self.exact.first, 1)

    def reverse(self):
        self.gradient("reverse", self.function().grad(*self.arguments))

    def reverse_twice(self):
        product = self.function().grad.vjp(*self.arguments)[1](self.first)
        self.agree("reverse over reverse", flat(product) @ flat(self.second), self.exact.both, 2)

    def series(self):
        line = dict(zip(self.case.wrt, self.first, strict=True))
        moving = [line.get(k, 0 * x) for k, x in enumerate(self.arguments)]
        value, slope, _, curvature = hyperduals.derivatives(
            self.case.source, self.arguments, moving, moving
        ).parts()
        found = sg.taylor(self.function(), 2)(*self.with_tangents)
        self.agree("series", found, [value, slope, curvature / 2], 2)
