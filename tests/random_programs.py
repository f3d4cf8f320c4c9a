"""Writes random programs out of loops, branches, jumps, views, aliases and in-place writes."""

import random

HEADER = """
import math
import numpy as np

def relax(target, source, rate):
    for i in range(len(target)):
        target[i] += 0.3 * math.sin(rate * source[i - 1])
        if target[i] > 0.9:
            return target[i] * rate
    return source[0]

def halves(v, weight):
    if len(v) < 2:
        v[0] = math.tanh(v[0] * weight)
        return v[0]
    return math.sin(halves(v[: len(v) // 2], weight) + weight * halves(v[len(v) // 2 :], weight))

def program(x, y, m, s):
    n = len(x)
    a, b, c = s, 0, 0.3
    u, v, w = x, y.copy(), np.zeros(n)
"""
SCALARS, VECTORS = "abc", "uvw"


class Writer:
    def __init__(self, seed, rows=False):
        self.rows = ["m[0]", "m[:, 1]"] * rows
        self.random = random.Random(seed)
        self.counters = []
        self.loops = 0

    def program(self):
        ending = f"return {self.total()}"
        return HEADER + "\n".join(self.indent([*self.block(3, 7), ending])) + "\n"

    def total(self):
        arrays = self.random.sample(["u", "v", "w", "x", "y", "m"], 3)
        sums = [f"np.sum(np.sin({name} + {k}) * {name}[::-1])" for k, name in enumerate(arrays)]
        return " + ".join(["a * b + c", *sums])

    def pick(self, *makers):
        return self.random.choice(makers)()

    def index(self):
        counter = self.random.choice([*self.counters, *self.counters, "1"])
        return self.random.choice(
            [counter, counter, f"{counter} - 1", f"({counter} + 2) % n", "-1", "0"]
        )

    def name(self, names):
        return self.random.choice(names)

    def element(self):
        vector = f"{self.name('uvwxy')}[{self.index()}]"
        return self.random.choice([vector, vector, f"m[{self.index()}, {self.index()}]"])

    def scalar(self, depth=2):
        if not depth:
            return self.pick(self.element, self.element, lambda: self.name("abcs"))

        def inner():
            return self.scalar(depth - self.random.choice([1, depth]))

        return self.pick(
            lambda: f"math.sin({inner()} + {inner()})",
            lambda: f"np.tanh({inner()} * {inner()})",
            lambda: f"0.5 * ({inner()} - {inner()})",
            lambda: f"{inner()} / (1.5 + math.cos({inner()}) ** 2)",
            lambda: f"({inner()} if {self.condition()} else {inner()})",
            lambda: f"np.cos({self.name(VECTORS)} @ {self.name(VECTORS)})",
        )

    def vector(self):
        u, v = self.name("uvwxy"), self.name(VECTORS)
        return self.pick(
            lambda: f"np.sin({u} * {self.scalar(0)} + {v})",
            lambda: f"0.5 * ({u} + {v}[::-1])",
            lambda: f"np.tanh(m @ {u})",
            lambda: f"np.cos({u} * m).sum(axis={self.random.choice([0, 1])}) / n",
            lambda: f"{u}.copy()",
        )

    def condition(self):
        return self.pick(
            lambda: f"{self.scalar(0)} > {self.random.uniform(-0.4, 0.6):.3f}",
            lambda: f"({self.index()}) % 2 == 0",
            lambda: f"{self.element()} < 0.713 and {self.name(SCALARS)} > -0.217",
        )

    def simple(self):
        u, v, w = self.random.sample(VECTORS, 3)
        sign = self.random.choice(["=", "+=", "-="])
        return self.pick(
            lambda: f"{self.name(SCALARS)} {sign} {self.scalar()}",
            lambda: f"{self.name(SCALARS)} += {self.scalar()}",
            lambda: f"{self.element()} {sign} {self.scalar()}",
            lambda: f"{self.element()} {sign} {self.scalar()}",
            lambda: f"{u} {sign} {self.vector()}",
            lambda: f"{u}[1:] {sign} 0.7 * {self.name('uvwx')}[:-1]",
            lambda: f"m[{self.random.choice([':, ', ''])}{self.index()}] {sign} {self.vector()}",
            lambda: f"{u}, {v} = {v}, {u}",
            lambda: f"{u}, {v}, {w} = {v}, {w}, {u}",
            lambda: f"{u} = {self.random.choice([v, 'x', 'y', f'{v}[::-1]', *self.rows])}",
            lambda: f"{self.name(SCALARS)} = relax({u}, {self.name('uvwx')}, {self.name(SCALARS)})",
            lambda: (
                f"{self.name(SCALARS)} += np.sum(np.sin({u}[{self.index()}:] * "
                f"{self.name(SCALARS)}) ** 2) / n"
            ),
            lambda: self.random.choice([f"c = halves({u}, {self.name(SCALARS)})", "pass", "pass"]),
        )

    def statement(self, depth):
        kind = self.random.random() if depth else 1.0
        if kind < 0.2:
            return self.loop(depth)
        if kind < 0.33:
            lines = [f"if {self.condition()}:", *self.indent(self.block(depth - 1, 2))]
            return lines + ["else:", *self.indent(self.block(depth - 1, 2))] * (kind < 0.26)
        if kind < 0.4 and self.counters:
            jump = self.random.choice(["break", "continue", f"return {self.total()}"])
            return [f"if {self.condition()}:", *self.indent([jump])]
        return [self.simple()]

    def loop(self, depth):
        self.loops += 1
        counter, outer = f"i{self.loops}", self.random.choice([*self.counters, "0"])
        ranges = ["n", "1, n", "n - 1, -1, -1", "3", f"{outer}, n", "0, n, 2"]
        self.counters.append(counter)
        body = self.block(depth - 1, 3)
        self.counters.pop()
        if self.random.random() < 0.2:
            header = [f"{counter} = -1", f"while {counter} < n - 2 and c < 2.417:"]
            return header + self.indent([f"{counter} += 1", *body])
        return [f"for {counter} in range({self.random.choice(ranges)}):", *self.indent(body)]

    def block(self, depth, most):
        count = self.random.randint(max(1, most // 2), most)
        return [line for _ in range(count) for line in self.statement(depth)]

    def indent(self, lines):
        return ["    " + line for line in lines]
