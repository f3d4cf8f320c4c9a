"""A Hypothesis strategy for well-typed programs. The first of any choices is the simplest."""

from dataclasses import dataclass

from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

HELPERS = {
    "relax": """
def relax(target, source, rate):
    for i in range(len(target)):
        target[i] += 0.3 * math.sin(rate * source[i - 1])
        if target[i] > 0.9:
            return np.float64(target[i] * rate)
    return np.float64(source[0])
""",
    "halves": """
def halves(v, weight):
    if len(v) < 2:
        v[0] = math.tanh(v[0] * weight)
        return np.float64(v[0])
    return np.sin(halves(v[: len(v) // 2], weight) + weight * halves(v[len(v) // 2 :], weight))
""",
    "chain": """
def chain(depth, level, v):
    if depth <= 0 or level > 0.83:
        return level
    return np.tanh(level * chain(depth - 1, np.sin(level + v[depth]), v))
""",
    "twice": """
def twice(x, y, m, s):
    return step(x, y, m, np.cos(step(x, y, m, s)))
""",
    "blend": """
def blend(out, first, second):
    out *= 0.5
    out += np.sin(first * second)
    return out
""",
}
# Programs that call the random code as a helper, `step`.
CALLERS = [
    ["return step(x, y, m, np.sin(step(y, x, m, s)))"],
    ["for _ in range(len(x) - 3):", "    s = np.sin(step(x, y, m, s))", "return s + x[0] * y[1]"],
    [
        "t = s * s",
        "for k in range(2, len(x), 2):",
        "    t += step(x.copy(), y * x[0], m + m[0, k], s)",
        "return t",
    ],
    [
        "t = np.sin(step(x, y, m, s))",
        "if t > 0.113:",
        "    t += step(y[::-1], x, m.T, t)",
        "return t * x[1]",
    ],
    ["return twice(x, y.copy(), m, np.sin(twice(x * y[1], y, m, s)))"],
]
# Of the vectors, and of the matrix.
PRECISIONS = [("float64", "float64")] * 3 + [
    ("float32", "float32"),
    ("float32", "float64"),
    ("float64", "float32"),
]
SCALARS, VECTORS, ALL_VECTORS = "abc", "uvw", "uvwxy"
OPENING = ["n = len(x)", "a, b, c = s, 0, 0.3", "u, v, w = x, y.copy(), np.zeros(n, x.dtype)"]


@dataclass(frozen=True)
class Case:
    """`source` defines `program(x, y, m, s)`: two vectors, a square matrix and a number."""

    source: str
    size: int = 5
    precisions: tuple[str, str] = PRECISIONS[0]
    wrt: tuple[int, ...] = (0, 1, 2, 3)
    variant: int = 0  # Picks the inputs, the last of the checks, and whether calls count as large.

    def random_lines(self):
        """Those between the opening and the result."""
        return self.source.partition(OPENING[-1])[2].partition("\n\n")[0].splitlines()[1:-1]

    def __repr__(self):
        return (
            f'Case("""{self.source}""", {self.size}, {self.precisions}, {self.wrt}, {self.variant})'
        )


@st.composite
def cases(draw, statements=6, as_helper=False):
    writer = Writer(draw)
    body = writer.block(3, statements)
    lines = [*OPENING, *body, f"return {writer.total()}"]
    text = "\ndef program(x, y, m, s):\n" + "".join(f"{line}\n" for line in indented(lines))
    if as_helper:
        caller = "".join(f"{line}\n" for line in indented(writer.any_of(CALLERS)))
        text = text.replace("program", "step") + f"\ndef program(x, y, m, s):\n{caller}"
    helpers = "".join(source for name, source in HELPERS.items() if f"{name}(" in text)
    wrt = writer.any_of([(0, 1, 2, 3), (0,), (1, 3), (0, 2)])
    return Case(helpers + text, writer.any_of([5, 3, 6]), writer.precisions, wrt, writer.below(60))


def indented(lines):
    return ["    " + line for line in lines]


class Writer:
    def __init__(self, draw):
        self.draw, self.counters, self.loops = draw, [], 0
        self.precisions = self.any_of(PRECISIONS)

    def below(self, count):
        return self.draw(st.integers(0, count - 1))

    def any_of(self, options):
        return options[self.below(len(options))]

    def pick(self, *makers):
        return self.any_of(makers)()

    def threshold(self):
        return self.any_of(["0.113", "-0.217", "0.409", "-0.031", "0.713"])

    def total(self):
        first, second = self.any_of(VECTORS), self.any_of("vwuxym")
        return f"a * b + c + np.sum(np.sin({first} + 1) * {second}[::-1]) + {self.element()}"

    def index(self):
        counter = self.any_of([*self.counters, *self.counters, "1"])
        return self.any_of([counter, counter, f"{counter} - 1", f"({counter} + 2) % n", "-1", "0"])

    def element(self):
        if self.below(4) == 3:
            return f"m[{self.index()}, {self.index()}]"
        return f"{self.any_of(ALL_VECTORS)}[{self.index()}]"

    def scalar(self, depth=2):
        if not depth:
            return self.pick(lambda: self.any_of("abcs"), self.element, self.element)

        def inner():
            return self.scalar(self.below(depth))

        return self.pick(
            lambda: f"math.sin({inner()} + {inner()})",
            lambda: f"np.tanh({inner()} * {inner()})",
            lambda: f"0.5 * ({inner()} - {inner()})",
            lambda: f"0.5 * (-({inner()}) {self.any_of('-+*')} -({inner()}))",
            lambda: f"{inner()} / (1.5 + math.cos({inner()}) ** 2)",
            lambda: f"({inner()} if {self.condition()} else {inner()})",
            lambda: f"np.cos({self.any_of(VECTORS)} @ {self.any_of(ALL_VECTORS)})",
            lambda: f"np.log(1 + np.exp(-({inner()}) ** 2))",
            lambda: f"np.sqrt(1 + abs({inner()} - {self.threshold()}))",
            lambda: f"max({inner()}, {self.threshold()})",
            lambda: f"np.{self.any_of(['mean', 'max', 'prod'])}(np.sin({self.view()}))",
        )

    def view(self):
        """It has n elements."""
        u = self.any_of(ALL_VECTORS)
        return self.any_of([u, u, f"{u}[::-1]", f"m[{self.index()}]", f"m[:, {self.index()}]"])

    def vector(self):
        u, v = self.view(), self.any_of(VECTORS)
        return self.pick(
            lambda: f"np.sin({u} * {self.scalar(0)} + {v})",
            lambda: f"0.5 * ({u} + {v}[::-1])",
            lambda: f"np.tanh(m{self.any_of(['', '.T'])} @ {u})",
            lambda: f"np.cos({u} * m).sum(axis={self.below(2)}) / n",
            lambda: f"np.sin({u}[:, None] - {v})[{self.index()}]",
            lambda: f"np.where({u} > {self.threshold()}, np.sin({v}), {self.scalar(0)})",
            lambda: f"np.maximum({u}, {self.threshold()}) * np.cos({v}[:1])",
            lambda: f"np.cumsum({u}) / n",
            lambda: f"{u}[(np.arange(n) * 2) % n]",
            lambda: f"np.concatenate([{u}[1:], {v}[:1]])",
            lambda: u,
        )

    def condition(self):
        return self.pick(
            lambda: f"{self.scalar(0)} > {self.threshold()}",
            lambda: f"({self.index()}) % 2 == 0",
            lambda: (
                f"{self.element()} < 0.713 {self.any_of(['and', 'or'])} {self.scalar(0)} > 0.113"
            ),
        )

    def simple(self):
        u, v, w = self.any_of(["uvw", "vwu", "wuv", "uwv", "vuw", "wvu"])
        a, sign = self.any_of(SCALARS), self.any_of(["=", "+=", "-="])
        rows = ["m[0]", "m[:, 1]"] * (self.precisions[0] == self.precisions[1])
        return self.pick(
            lambda: f"{self.element()} {sign} {self.scalar()}",
            lambda: f"{self.element()} {self.any_of([sign, '*='])} {self.scalar(1)}",
            lambda: f"{a} {sign} np.float64({self.scalar()})",
            lambda: f"{a} += np.float64({self.scalar()})",
            lambda: f"{u} = ({self.vector()}).astype(x.dtype)",
            lambda: f"{u} {self.any_of(['+=', '-=', '*='])} {self.vector()}",
            lambda: f"{u}[1:] {sign} {self.any_of(['', '0.7 * '])}{self.view()}[:-1]",
            lambda: f"m[{self.any_of([':, ', ''])}{self.index()}] {sign} {self.vector()}",
            lambda: f"m {self.any_of(['+=', '*='])} np.sin({self.view()}[:, None] * {v} + m.T)",
            lambda: f"{u}, {v} = {v}, {u}",
            lambda: f"{u}, {v}, {w} = {v}, {w}, {u}",
            lambda: f"{u}[0], {v}[{self.index()}] = {self.element()}, {u}[0]",
            lambda: f"{u} = {self.any_of([v, 'x', 'y', f'{v}[::-1]', *rows])}",
            lambda: f"{u}[{v} > {self.threshold()}] {sign} {self.scalar(1)}",
            lambda: f"np.add.at({u}, np.arange(n) // 2, 0.5 * {self.view()})",
            lambda: (
                f"{a} += np.sum(np.sin({u}[{self.index()}:] * {self.any_of(SCALARS)}) ** 2) / n"
            ),
            lambda: f"{a} = relax({u}, {self.view()}, {self.any_of(SCALARS)})",
            lambda: f"{w} = blend({u}, {self.view()}, {self.any_of([u, v, a])})",
            lambda: self.any_of([f"{a} = chain(n - 2, s * c, {u})", f"{a} = halves({u}, s)"]),
        )

    def statement(self, depth):
        kind = self.below(10) if depth else 0
        if kind in (7, 8, 9):
            return self.loop(depth)
        if kind == 6:
            lines = [f"if {self.condition()}:", *indented(self.block(depth - 1, 2))]
            return lines + (["else:", *indented(self.block(depth - 1, 2))] if self.below(2) else [])
        if kind == 5 and self.counters:
            jump = self.pick(lambda: "break", lambda: "continue", lambda: f"return {self.total()}")
            return [f"if {self.condition()}:", *indented([jump])]
        return [self.simple()]

    def loop(self, depth):
        self.loops += 1
        counter, outer = f"i{self.loops}", self.any_of([*self.counters, "0"])
        self.counters.append(counter)
        body = self.block(depth - 1, 3)
        self.counters.pop()
        kind = self.below(8)
        if kind > 5:
            header = [f"{counter} = -1", f"while {counter} < n - 2 and c < 2.417:"]
            return header + indented([f"{counter} += 1", *body])
        bounds = self.any_of(
            ["n", "n - 1, -1, -1", "1, n", "n - 1, 0, -1", "3", f"{outer}, n", "0, n, 2"]
        )
        passes = f"sg.checkpoint(range({bounds}), 2)" if kind > 3 else f"range({bounds})"
        return [f"for {counter} in {passes}:", *indented(body)]

    def block(self, depth, most):
        count = 1 + self.below(most)
        return [line for _ in range(count) for line in self.statement(depth)]


def for_cases(count, number, statements=6, shrinks=True, as_helper=False):
    phases = [Phase.generate, *[Phase.shrink] * shrinks]
    limits = {"deadline": None, "suppress_health_check": list(HealthCheck), "database": None}
    configure = settings(max_examples=count, phases=phases, report_multiple_bugs=False, **limits)
    return lambda test: seed(number)(configure(given(case=cases(statements, as_helper))(test)))
