"""Composes a program of 8 to 25 lines from a family's grammar, and the calls to make of it."""

import random
import re
import textwrap
from dataclasses import dataclass

from support.fuzzing.families import FAMILIES
from support.fuzzing.inputs import MOVING, Call, names_in

FEWEST_LINES, MOST_LINES = 8, 25
# A symbol in braces stands for any of its choices. Vectors have n elements, and matrices n by n.
RULES = {
    "A": ["a", "b"],
    "U": ["u", "v"],
    "H": ["h", "h", "g"],
    "E": ["{A}", "s", "x[{I}]", "{U}[{I}]"],
    "V": ["{U}", "{U}", "x", "x[::-1]", "{M}[{I}]", "{M}[:, {I}]"],
    "M": ["m", "m.T", "{H}"],
    "S": ["{E}", "np.sin({E} + {E})", "np.tanh({E} * {E})", "0.5 * ({E} - {E})", "np.mean({V})"],
    "vector": ["np.sin({V})", "0.5 * ({V} - {V})", "np.cos({V}) * {E}"],
    "C": ["{E} > {threshold}", "{E} < {threshold}", "{I} % 2 == 0"],
    "op": ["=", "+=", "-="],
    "threshold": ["0.113", "-0.217", "0.409", "0.713"],
    "term": ["np.mean(np.sin({V}) * {V})"],
    "value": ["0.25", "0.75", "-0.5", "1.5", "2", "1", "np.float64(0.4)"],
    "small": ["1", "2", "3", "4"],
}
STATEMENTS = ["{A} += {S}", "{U}[{I}] {op} {S}", "{U} {op} {vector}", "{U} = {vector}"]
BRANCHES = ["if {C}:\n{block}", "if {C}:\n{block}\nelse:\n{block}"]
JUMPS = ["if {C}:\n    break", "if {C}:\n    continue"]
OUTER_RANGES = ["n", "n", "n", "1, n", "n - 1, -1, -1", "4"]
INNER_RANGES = ["3", "{I} % 4", "3, 0, -1"]
# A line of the opening is there if one of its names is used.
OPENING = [
    "n = len(x)",
    "a, b = s, 0.3",
    "u, v = np.sin(x), np.zeros(len(x))",
    "h, g = np.zeros(m.shape), 0.5 * m",
    "p, q, r = 0, False, 0.5",
]


@dataclass(frozen=True)
class Trial:
    body: tuple[str, ...]
    calls: tuple[Call, ...]
    wrt: tuple[str, ...] = ("x",)
    memory: int | None = None
    is_large: bool = False

    def lines(self):
        used = set(re.findall(r"\w+", "\n".join(self.body)))
        opening = [x for x in OPENING if used.intersection(x.split(" = ")[0].split(", "))]
        return [*opening, *self.body]

    def parameters(self):
        return names_in("\n".join(self.lines()))

    def source(self):
        lines = "\n".join(self.lines())
        defaults = ["gain=0.5", "*", "offset=0.1"] * bool(re.search(r"\b(gain|offset)\b", lines))
        return f"def program({', '.join(self.parameters() + defaults)}):\n{_indented(lines)}\n"

    def __str__(self):
        calls = "".join(f"# {each}\n" for each in self.calls)
        options = f"wrt={self.wrt}, memory={self.memory}, is_large={self.is_large}"
        return f"{self.source()}{calls}# {options}"


def compose(name, seed):
    """The same name and seed always give the same trial."""
    chance = random.Random(f"{name} {seed}")
    while True:
        trial = Composer(FAMILIES[name], chance).trial()
        if FEWEST_LINES <= len(trial.lines()) <= MOST_LINES:
            return trial


def _indented(text):
    return textwrap.indent(text, "    ")


class Composer:
    def __init__(self, family, chance):
        self.family, self.chance, self.counters, self.depth = family, chance, [], 0
        borrowed = chance.choice([None, *family.borrows])
        self.rules = {symbol: list(choices) for symbol, choices in RULES.items()}
        self.statements, self.blocks = list(STATEMENTS[: chance.randint(1, 4)]), list(BRANCHES)
        # With only some of the statements, each turns up often, and none spoils every program.
        for each, share in [(family, 0.6), *([(FAMILIES[borrowed], 0.3)] if borrowed else [])]:
            self.statements += chance.sample(each.statements, round(share * len(each.statements)))
            self.blocks += each.blocks
            for symbol, choices in each.rules.items():
                self.rules.setdefault(symbol, []).extend(choices)

    def trial(self):
        family, pick = self.family, self.chance.choice
        mode, length, body = pick(family.modes), self.chance.randint(4, 18), []
        while len(body) < length:
            body += self.statement().splitlines()
        result = self.expand(" + ".join(["a * b + a", *self.rules["term"]]))
        if mode == "plain" and "returned" in self.rules:
            result += self.expand(", {returned}, {returned}")
        calls = tuple(self.call(mode, k) for k in range(family.calls))
        # With fewer derivatives to find, more of an adjoint's loops look independent.
        used = [name for name in names_in("\n".join(body)) if name in MOVING]
        wrt = pick([MOVING, [pick(used)], [pick([x for x in used if x in family.wrt] or used)]])
        options = tuple(wrt), pick(family.budgets), pick([False, True])
        return Trial((*body, f"return {result}"), calls, *options)

    def call(self, mode, position):
        family, pick = self.family, self.chance.choice
        is_changed = family.changes and position and self.chance.random() < 0.7
        changes = self.chance.sample(family.changes, 2) if is_changed else []
        seed, change = self.chance.randrange(1000), self.expand("; ".join(changes))
        return Call(mode, pick(family.sizes), seed, pick(family.layouts), change)

    def statement(self):
        chance = self.chance
        if self.counters and chance.random() < 0.15 * self.family.branching:
            return self.expand(chance.choice(JUMPS))
        if chance.random() >= self.family.nesting[self.depth]:
            return self.expand("{simple}")
        is_loop = len(self.counters) < 2 and chance.random() >= self.family.branching
        blocks = [x for x in self.blocks if not (self.counters and "range(n)" in x)]
        header, rest = (self.loop() if is_loop else chance.choice(blocks)).split("\n", 1)
        counter, outer = f"i{len(self.counters)}", list(self.counters)
        opened = self.expand(header.replace("{counter}", counter))
        self.counters += [counter] * ("{counter}" in header)
        rest = self.expand(rest.replace("{counter}", counter))
        self.counters = outer
        return f"{opened}\n{rest}"

    def loop(self):
        if not self.counters and self.chance.random() < 0.3 * self.family.branching:
            return "{counter} = -1\nwhile {counter} < n - 2:\n    {counter} += 1\n{block}"
        bounds = self.chance.choice(INNER_RANGES if self.counters else OUTER_RANGES)
        return f"for {{counter}} in range({bounds}):\n{{block}}"

    def expand(self, text):
        def replace(match):
            margin, chosen = match[1] or "", self.choose(match[2])
            return textwrap.indent(chosen, margin)

        return re.sub(r"(^ +)?\{(\w+)\}", replace, text, flags=re.MULTILINE)

    def choose(self, symbol):
        pick = self.chance.choice
        if symbol == "block":
            self.depth += 1
            statements = [self.statement() for _ in range(pick(self.family.block_lengths))]
            self.depth -= 1
            return _indented("\n".join(statements))
        if symbol == "T":  # The latest counter, where "I" is any index.
            return self.counters[-1] if self.counters else "0"
        if symbol == "I":
            counters = self.counters * 4 + [f"({each} - 1)" for each in self.counters]
            return pick([*counters, "0", pick("123")])
        return self.expand(pick(self.statements if symbol == "simple" else self.rules[symbol]))
