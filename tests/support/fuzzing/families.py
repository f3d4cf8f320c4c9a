"""What each family adds to the grammar of `composer.py`, and how its programs are called.

`inputs.py` says what the names stand for.
"""

from dataclasses import dataclass, field

DERIVATIVES = ("gradient", "pullback", "forward", "second order")


@dataclass(frozen=True)
class Family:
    statements: list[str]
    blocks: list[str] = field(default_factory=list)  # Besides loops and branches.
    rules: dict[str, list[str]] = field(default_factory=dict)  # Further choices for a symbol.
    borrows: tuple[str, ...] = ()  # Each program also draws on one of these families, or on none.
    sizes: tuple[int, ...] = (5, 7, 9)
    modes: tuple[str, ...] = ("plain", "plain", *DERIVATIVES)
    wrt: tuple[str, ...] = ("s",)  # Often differentiated alone.
    calls: int = 2
    layouts: tuple[str, ...] = ("C",)
    budgets: tuple[int | None, ...] = (None,)
    changes: list[str] = field(default_factory=list)  # Made between calls.
    branching: float = 0.5  # The share of blocks that are not loops.
    block_lengths: tuple[int, ...] = (1, 2, 2, 3, 4)
    nesting: tuple[float, ...] = (0.6, 0.2, 0.1, 0)  # How often a block opens, at each depth.


PRODUCTS = Family(
    [
        *["{H} {op} {product}", "{H} += {product}"] * 4,
        "{H}[{I}] {op} 0.3 * {V} @ {M}",
        "{H}[:, {I}] {op} 0.3 * {M} @ {V}",
        "{H}[{I}, {I}] {op} 0.3 * {V} @ {V}",
        "{H}[1:] {op} 0.2 * {M}[:-1] @ {M}",
        "{U} {op} 0.3 * {M} @ {V}",
        "{U}[{I}] {op} 0.3 * np.dot({V}, {V})",
        *["{A} += {H}[{T}, {I}]", "{A} += {H}[{I}, {T}] * s", "{A} += {H}[{T}].sum()"] * 4,
        "{A} += {H}[{I}] @ {V}",
        "{U}[{I}] {op} {H}[{I}].sum()",
        "{H}[{I}] {op} 0.9 * {V}",
        "{H} = np.tanh({product})",
    ],
    rules={
        "M": ["xs[{I}]", "xs[{I}]", "xs[{I}]", "xs[:, {I}]", "xs[{I}].T", "w"],
        "H": ["h", "h", "h"],
        "fixed": ["w", "w.T", "m"],
        "product": [
            *["xs[{T}] @ {fixed}", "{fixed} @ xs[{T}]"] * 4,
            *["{M} @ {M}", "0.2 * {M} @ {M}"],
            *["np.outer({V}, {V})", "0.2 * np.einsum('ij,kj->ik', {M}, {M})"],
        ],
    },
    sizes=(8, 9, 12),
    modes=(*["gradient"] * 5, "plain"),
    wrt=("xs",),
    calls=1,
    # Only a short, flat loop stands a chance of being proved independent.
    branching=0.05,
    block_lengths=(2, 2, 2, 3),
    nesting=(0.9, 0.05, 0),
)

EFFECTS = Family(
    [
        "{A} += {answer} * {E}",
        "{A} = np.sin({A} + {answer})",
        "{U}[{I}] {op} {answer} * {E} - {answer}",
        "{U} {op} {answer} * np.sin({V})",
        "{A} += {answer} if {C} else {E}",
        "{answer}",
        "print('at', {I}, {E})",
        "print({answer})",
        "waiting.put({I} / 4)",
        "out.write(f'{I}: ' + str({I}))",
        "out.write('done;')",
        "print({I}, file=out)",
        "Path(path).write_text(str({I}))",
        "with open(path, 'a') as file:\n    file.write('1')",
        "try:\n    {A} += scarce.get_nowait() * {E}\nexcept queue.Empty:\n    {simple}",
        "for line in text:\n    {A} += float(line) * {E}\n    if {C} or float(line) > 0.3:\n"
        "        break",
        "{A} += asks(counter, {E})",
    ],
    rules={
        "answer": [
            *["waiting.get()", "float(text.readline())", "(next(counter) % 5)", "rng.random()"],
            *["np.loadtxt(text, max_rows=1)", "len(Path(path).read_text())", "out.tell() / 50"],
            *["waiting.qsize() / 4000", "rng.integers(3)"],
        ],
        "C": ["{answer} > 0.413", "{C} and {answer} > 0.413", "{C} or {answer} > 0.413"],
    },
    borrows=("exceptions", "containers", "mixed types"),
    calls=3,
)

CONTAINERS = Family(
    [
        "items.append({S})",
        "items[{corner}] {op} {S}",
        "{A} += items[{corner}] * len(items) / 9",
        "{A} += items.pop()\nitems.insert(0, {E})",
        "table['level'] {op} {S}",
        "table['count'] += 1",
        "table['row'][{I}] {op} {S}",
        "table['row'] = {vector}",
        "table['last'] = {E}",
        "log.level {op} {S}",
        "log.step = {I}",
        "log.values.append({E})",
        "log.state {op} {vector}",
        "log.state = {vector}",
        "table['level'], log.level = log.level, {E}",
    ],
    rules={
        "E": ["log.level", "table['level']", "items[-1]"],
        "V": ["log.state", "table['row']"],
        "corner": ["0", "1", "-1"],
    },
    borrows=("exceptions", "layouts"),
    sizes=(5, 9, 70),
    layouts=("C", "C", "reversed", "strided"),
)

LAYOUTS = Family(
    [
        "z[{I}] {op} {S}",
        "z[-1 - {I}] {op} z[{I} + 1] * {E}",
        "z[{I} : {I} + 2] {op} {S}",
        "z[::{stride}] *= np.cos({E})",
        "z[1:] {op} 0.5 * z[:-1]",
        "z[z > {threshold}] {op} 0.1 * {E}",
        "z[[{I}, 4, {I}]] {op} {E}",
        "m[{I}, {I}] {op} {S}",
        "m[{I}] {op} {vector}",
        "m[:, {I}] {op} {vector}",
        # NumPy itself garbles a row that is assigned to a column which crosses it.
        "m.T[{I}, 1:] {op} 0.9 * {V}[:-1]",
        "m[1::2, ::{stride}] {op} {S}",
        "m {op} 0.5 * m.T",
        "m.reshape(-1)[{I}] {op} {E}",
        "m.ravel()[{I} + n] {op} {E}",
        "m.flat[{I}] = {E}",
        "np.fill_diagonal(m, {E})",
        "np.multiply({V}, 0.5, out={U})",
        "np.add.at(z, np.arange(4) // 2, {E})",
        "x[:] = {vector}",
        "x[::-1][{I}] {op} {S}",
        "x.sort()",
        "m[{I}], m[{I}] = m[{I}], m[{I}]",
    ],
    rules={
        "E": ["z[{I}]", "z[-2]", "m[{I}, {I}]"],
        "stride": ["2", "-1", "3", "-2"],
        "returned": [
            *["{V}", "{M}", "z[{I} :: {stride}]", "m.ravel()", "m.T.reshape(-1)", "np.diagonal(m)"],
            *["{vector}", "np.asarray(z)", "np.ascontiguousarray(m)", "m[None, 1:, ::2]", "z"],
            *["(x if {C} else x.copy())", "m[[0, 1]]", "x.astype(float, copy=False)"],
        ],
    },
    borrows=("exceptions", "containers"),
    sizes=(5, 8, 9, 70, 190),
    modes=("plain", "plain", "plain", "gradient"),
    layouts=("C", "C", "F", "reversed", "strided", "inner", "unaligned"),
    calls=3,
)

EXCEPTIONS = Family(
    [
        "if {C}:\n    raise {error}",
        "if {I} == 3:\n    raise {error}",
        "assert {C} or {C}, 'failed'",
        "x[{I} + n - 3] {op} {S}",
        "{A} += m[{I}, 2 * {I} + 1]",
        "{U}[{I}] {op} 1 // (3 - {I})",
        "x[: {I} + 1] {op} {V}[:2]",
        "x[np.array([0, {I} + n - 2, 1])] {op} {E}",
        "{A} += checked(x, {E})",
        "x[{I}] {op} {S}",
        "m[{I}] {op} {vector}",
        "print({I})",
    ],
    blocks=[
        "try:\n{block}\nfinally:\n    {simple}",
        "try:\n{block}\nexcept {caught}:\n    {simple}",
    ],
    rules={
        "error": ["ValueError('rejected')", "KeyError({I})", "RuntimeError", "SystemExit(3)"],
        "caught": ["ValueError", "KeyError", "(ValueError, RuntimeError)", "Exception"],
    },
    borrows=("layouts", "containers", "effects"),
    sizes=(5, 9, 70, 190),
    modes=("plain", "plain", "plain", "plain", "gradient"),
    layouts=("C", "C", "F", "strided"),
    calls=3,
)

MIXED_TYPES = Family(
    [
        "{P} = {number}",
        "{P} = {mixed}",
        "{P} = {mixed}",
        "{P} += {number}",
        "{P} = {number} if {C} else {number}",
        "{P}, {P} = {number}, {number}",
        "{A} += np.sin({mixed}) * {E}",
        "{A} += 0.1 * {P} * {E}",
        "whole[{I}] = {mixed}",
        "flags[{I}] = {number}",
        "{U}[{I}] {op} {mixed}",
        "filled = np.full(3, {P})\nfilled[1] = {number}\n{A} += filled.sum() / 9",
        "{A} += np.sum(np.array([{P}, {number}]) {arithmetic} 2) / 9",
        "{A} += np.mean((whole {arithmetic} 3) * {P}) / 9",
        "print({P})",
    ],
    rules={
        "P": ["p", "q", "r"],
        "number": [
            *["{P}", "{P}", "{P}", "{P}", "{I}", "2", "-3", "0.5", "True", "({C})", "{E}"],
            *["whole[{I}]", "flags[{I}]"],
        ],
        "arithmetic": ["+", "-", "*", "//", "/", "%", "**"],
        "mixed": [
            *["({number} + {number})", "({number} - {number})", "({number} * {number})"],
            *["({number} {arithmetic} 2)", "max({number}, {number})", "min({number}, {number})"],
            *["({number} or {number})", "({number} and {number})", "abs({number})", "-{P}"],
            *["int({number})", "round({P})", "(not {P})", "sum([{number}, {number}])"],
            *["np.where({C}, {number}, {number})[()]", "np.maximum({number}, {number})"],
        ],
        "C": ["{P} > {threshold}", "{P} == 1", "flags[{I}]", "{P}"],
        "term": ["0.1 * (p + 0.0) + 0.2 * q - 0.3 * r"],
        "returned": ["{P}", "{mixed}"],
    },
    borrows=("exceptions",),
    modes=("plain", "plain", "gradient", "forward"),
    calls=3,
    branching=0.7,
)

REPEATED_CALLS = Family(
    [
        "{A} += {outer} * {E}",
        "{A} = np.sin({A} * {outer} + {E})",
        "{A} += damped({E}) + scaled({E})",
        "u = np.sin({V} * {outer})",
        "u[{I}] {op} {outer} * {E}",
        "v = v + np.sum(SHIFT * {E}) / 9",
    ],
    blocks=["for {counter} in range(STEPS):\n{block}", "for weight in WEIGHTS:\n{block}"],
    rules={
        "outer": [
            *["RATE", "SHIFT[1]", "SHIFT.sum()", "CONFIG['gain']", "Settings.scale", "STEPS"],
            *["WEIGHTS[-1]", "len(WEIGHTS)", "gain", "offset", "gain", "offset"],
        ],
        "C": ["CONFIG['mode'] == 'fast'", "STEPS > 2", "RATE > {E}", "gain > 0.6"],
    },
    sizes=(5, 5, 5, 5, 6, 9, 70),
    modes=("plain", "gradient"),
    layouts=(*["C"] * 9, "reversed"),
    calls=7,
    changes=[
        "RATE = {value}",
        "STEPS = {small}",
        "SHIFT[1] = {value}",
        "SHIFT = np.full({small} + 1, {value})",
        "CONFIG['gain'] = {value}",
        "CONFIG = dict(gain={value}, mode='slow')",
        "Settings.scale = {value}",
        "WEIGHTS.append({value})",
        "WEIGHTS[-1] = {value}",
        "damped.__defaults__ = ({value},)",
        "scaled = scaling({value})",
        "scaled.__closure__[0].cell_contents = {value}",
        "program.__defaults__ = ({value},)",
        "(program.__kwdefaults__ or dict())['offset'] = {value}",
    ],
)

BUDGETS = Family(
    [
        "u = np.sin(u + 0.3 * {V})",
        "v = 0.7 * np.tanh(v * u) + 0.1 * {V}",
        "u = np.sin(0.8 * u + {noise})",
        "{U} += 0.1 * np.sin({V} * {noise})",
        "u[::2] += 0.1 * np.sin(u[::2] * {E})",
        "{A} = np.sin({A} * {E} + rng.normal())",
        "{U}[rng.integers(n)] *= np.cos({E})",
        "rng.random(size=n)",
        "print({I}, {E})",
        "{A} += waiting.get() * {E} / n",
    ],
    blocks=[
        "for {counter} in sg.checkpoint(range(n), {small}):\n{block}",
        "for {counter} in sg.checkpoint(range(4, -1, -1), 2):\n{block}",
    ],
    rules={
        "noise": ["rng.normal(size=n)", "rng.random()", "np.random.rand(n)", "np.random.randn()"],
        "C": ["rng.random() < 0.613"],
    },
    borrows=("effects",),
    sizes=(9, 20, 66),
    modes=DERIVATIVES,
    budgets=(None, 2_000, 20_000, 20_000),
)

FAMILIES = {
    "products": PRODUCTS,
    "effects": EFFECTS,
    "exceptions": EXCEPTIONS,
    "layouts": LAYOUTS,
    "containers": CONTAINERS,
    "mixed types": MIXED_TYPES,
    "repeated calls": REPEATED_CALLS,
    "budgets": BUDGETS,
}
