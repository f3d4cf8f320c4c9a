"""Writes programs for fusion, products, threads, stages and wavefronts to get wrong.

Each takes `a` (n, m), `b` (m, m), `c` (p, n, m), `v` (m) and `k` (n positions in `v`).
"""

import random

MATRICES = [
    "np.sin({M})",
    "b[k] * {M}",
    "({M} ** 2 + 0.5) ** -1.5",
    "{M} * {M}",
    "{M} - np.tanh({M})",
    "{M} + {V}",
    "{M} / (2 + np.cos({C}))[:, None]",
    "0.3 * {M} @ b",
    "{M} + 0.3 * ({M} @ b.T)",
    "0.3 * (b @ {M}.T).T",
    "np.where({M} > 0.1, {M}, {V})",
    "{M}[::-1]",
    "np.roll({M}, 1, axis=1)",
    "{M} - {M}.max(axis=1, keepdims=True)",
    "{M} - {M}.min(axis=0)",
    "np.outer({C}, {V})",
    "{S}.mean(axis=0)",
    "{S}[1] * {M}",
    "{M}.T.reshape(a.shape)",
    "{M}[np.arange(len(a)) % 2]",
    "np.concatenate(({M}[:, :2], {M}[:, 2:]), axis=1)",
]
STACKS = [
    "{S} * {M}",
    "np.exp(-({S} ** 2))",
    "0.3 * {S} @ b",
    "0.1 * {S} @ ({S}.transpose(0, 2, 1) @ {S})",
    "0.1 * ({S} @ {S}.transpose(0, 2, 1)) @ {M}",
    "{S} - {S}.mean(axis=-1, keepdims=True)",
    "{S} + {S}.max(axis=1)[:, None]",
    "{S}.transpose(1, 0, 2).copy().transpose(1, 0, 2)",
]
VECTORS = [
    "{M}.mean(axis=0)",
    "0.3 * {C} @ {M}",
    "0.3 * b @ {V}",
    "{V} * {V}.max()",
    "{M}[2]",
    "{S}.mean(axis=(0, 1))",
    "np.cos({V}) + {V}[::-1]",
]
COLUMNS = [
    "{M}.mean(axis=1)",
    "0.3 * {M} @ {V}",
    "{M}[:, 1]",
    "{V}[k] * {C}",
    "np.logaddexp({C}, 0.0)",
    "0.3 * np.cumsum({C})",
]
CHOICES = {"M": MATRICES, "S": STACKS, "V": VECTORS, "C": COLUMNS}

WRITES = [
    "{M}[1:] += 0.5 * {M}[:-1]",
    "{M}[:, 1:3] = np.sin({M}[:, :2])",
    "{M}[:, 0] *= {C}",
    "{M}[1] = 0.3 * {V} @ b",
    "{M}[:, 1:] += 0.3 * {M} @ b[:, :-1]",
    "{S}[0] = 0.3 * {M} @ b",
    "{S}[:, 1] += {V}",
    "{V}[:-1] -= 0.5 * {V}[1:] ** 2",
    "np.add.at({V}, k, {C})",
    "np.add.at({M}, k % 2, 0.1 * {M})",
    "{M}[k % 3] = {M} * {V}",
    "{M} += {M}",
    "total += np.mean({M} * {M})",
    "total += np.max({C}) * ({V} @ {V}) / len(v)",
]
NESTS = [
    "for i in range(1, len(a) - 1):\n    for j in range(1, len(v) - 1):\n        {cell}",
    "for i in range(len(a) - 2, 0, -1):\n    for j in range(len(v) - 2, 0, -1):\n        {cell}",
]
CELLS = [
    "{M}[i, j] = np.tanh({M}[i + {di}, j + {dj}])"
    " + np.sin({M}[i, j + {dj}]) * np.cos({M}[i + {di}, j])",
    "{M}[i + {di}, j + {dj}] += 0.2 * np.sin({M}[i, j] * {V}[j])",
    "kept.append(np.sin({M}[i, j]) * np.cos({V}[j]) / 99)",
    "{C}[i] += 0.1 * np.cos({V}[j + {dj}] * {M}[i, j])",
    "{V}[k[i]] += 0.05 * np.sin({M}[i, j]) / (2 + np.cos({V}[j]))",
    "level = 0.5 * level + np.sin({M}[i, j]); total += 0.1 * np.log(2 + level**2)",
    "if np.sin({M}[i, j] + {V}[j]) > 0.2: total += 0.1 * {C}[i] * np.cos({M}[i + {di}, j])",
]


class _Filler(dict):
    """Each use of a kind is another of its variables, and each offset is drawn once."""

    def __init__(self, draw):
        super().__init__(di=draw.choice([-1, 0, 1]), dj=draw.choice([-1, 0, 1]))
        self.draw = draw

    def __missing__(self, kind):
        return f"{kind.lower()}{self.draw.randrange(2)}"


def program(seed):
    draw = random.Random(seed)

    def statement(depth):
        kind, roll = draw.choice("MMMSVC"), draw.random()
        if roll < 0.55:
            text = f"{{{kind}}} = 1.0 * ({draw.choice(CHOICES[kind])})"
        elif roll < 0.8:
            text = draw.choice(WRITES)
        elif roll < 0.88 or depth:
            text = draw.choice(NESTS).replace("{cell}", draw.choice(CELLS))
        else:
            body = [line for _ in range(3) for line in statement(1)]
            body += ["if np.sin(9 * a[_ % 4, 0]) > 0:", *(f"    {line}" for line in statement(1))]
            body += ["kept.append(np.exp(m0[0, 0] / 9))"] * (draw.random() < 0.3)
            return ["for _ in range(len(c)):", *(f"    {line}" for line in body)]
        return text.format_map(_Filler(draw)).splitlines()

    lines = [
        "m0, m1, s0, s1 = a.copy(), np.cos(a), c.copy(), c * a",
        "v0, v1, c0, c1 = v.copy(), b[0] * v, a[:, 0].copy(), a @ v",
        "total, level, kept = 0.0, 0.0, [0.0]",
        *(line for _ in range(draw.randrange(4, 10)) for line in statement(0)),
        "total += sum(kept)",
        "return total + np.mean(np.sin(m0 * m1 + s0 * s1)) + np.mean(v0 * v1) + np.mean(c0 * c1)",
    ]
    return "import numpy as np\ndef f(a, b, c, v, k):\n" + "".join(
        f"    {line}\n" for line in lines
    )
