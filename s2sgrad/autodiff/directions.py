"""Many tangents of one function, as the rows of a table."""

from collections.abc import Callable, Sequence

from s2sgrad.autodiff.linearize import jvp
from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import INT, ZERO, Function, Value, known
from s2sgrad.ir.regions import repeats
from s2sgrad.optimize.invariants import hoist_invariants
from s2sgrad.primitives.arithmetic import convert
from s2sgrad.primitives.creation import element_count, empty
from s2sgrad.primitives.gathering import gather
from s2sgrad.primitives.indexing import Span, index, update
from s2sgrad.primitives.layout import reshape
from s2sgrad.primitives.logic import equal

# Outside loops, the function's own work is done once. Inside, this many directions share it,
# unless the function is so long that compiling it that many times over would be felt.
DIRECTIONS, LARGEST_FOR_DIRECTIONS = 4, 600


def directions_for(function: Function) -> int:
    has_loops = any(map(repeats, function.body.walk()))
    return DIRECTIONS if has_loops and function.size() <= LARGEST_FOR_DIRECTIONS else 1


def tabulate(
    b: Builder,
    count: Value,
    width: int,
    likes: Sequence[Value],
    rows: Callable[[list[Value]], Sequence[Sequence[Value]]],
) -> list[Value]:
    """Tables of at least `count` rows. `rows` takes `width` positions, some past the last."""
    width = min(width, known(count) or width)
    groups = (count + (width - 1)) // width

    def run_group(group: Value, *tables: Value) -> Sequence[Value]:
        positions = [group * width + lane for lane in range(width)]
        for position, parts in zip(positions, rows(positions), strict=True):
            tables = tuple(
                update.apply(b, [position, *[None] * x.rank], table, convert(x, dtype=table.dtype))
                for table, x in zip(tables, parts, strict=True)
            )
        return tables

    blanks = [
        b.emit(empty, groups * width, *x.shape, dtype=x.dtype).called("jacobian") for x in likes
    ]
    tables = b.loop(groups, blanks, run_group, "k")
    if tables and (loop := tables[0].op) is not None and known(groups) not in (0, 1):
        hoist_invariants(loop, b.block)
    return tables


def first_rows(b: Builder, table: Value, count: Value) -> Value:
    return index.apply(b, [Span(ZERO, count), *[None] * (table.rank - 1)], table)


def by_colours(
    b: Builder,
    function: Function,
    arguments: Sequence[Value],
    position: int,
    colours: Value,
    count: Value,
    like: Value,
) -> Value:
    """Row `c` is the tangent of the only output, as the elements of colour `c` move together."""
    varied = arguments[position]

    def rows(positions: list[Value]) -> list[list[Value]]:
        marks = [equal(colours, convert(each, dtype=colours.dtype)) for each in positions]
        seeds = [{position: unflattened(b, convert(x, dtype=varied.dtype), varied)} for x in marks]
        return jvp(b, function, arguments, *seeds)[1:]

    return tabulate(b, count, directions_for(function), [like], rows)[0]


def entries(table: Value, places: Value) -> Value:
    return gather(reshape(table, element_count(table)), convert(places, dtype=INT), axes=(0,))


def unflattened(b: Builder, vector: Value, like: Value) -> Value:
    return reshape(vector, *like.shape) if like.rank else index.apply(b, [ZERO], vector)
