"""Emits exits: in place of an arm, and ahead of code that has a run-time integer compiled in."""

import functools
import math
from collections.abc import Callable
from typing import Any, NoReturn

from s2sgrad.core.errors import OtherPathError, UnsupportedError
from s2sgrad.core.packages import is_installed
from s2sgrad.frontend.context import Context, Unreachable
from s2sgrad.frontend.paths.places import ArmTooLong
from s2sgrad.frontend.restarts import Restart, TooLongError
from s2sgrad.ir.nodes import FALSE, INT, TRUE, Function, Value, const
from s2sgrad.primitives.arithmetic import convert
from s2sgrad.primitives.checks import Failure, require
from s2sgrad.primitives.logic import equal
from s2sgrad.signature.paths import MANY, Exit, Path, Place

# In a large package, an arm that the example does not take is left out if it has more statements.
LONGEST_UNTAKEN_ARM = 12


def may_exit(cx: Context) -> bool:
    """Frozen code cannot be compiled again, and a rule may run when its call is over."""
    return not cx.settings.frozen_for and cx.settings.nested_rules is None


def _shown(cx: Context, place: Place) -> Any:
    """The value with which this call has taken an exit there, in a real run or on trial."""
    return cx.settings.call.outcomes.get(Path, {}).get(place, cx.strategy.trials.get(place))


def follow_arm(cx: Context, place: Place, fork: tuple[Value, bool], arm: Callable[[], Any]) -> Any:
    """Translates the arm that runs where the condition `fork[0]` is `fork[1]`, or else an exit."""
    if not may_exit(cx):
        return arm()
    paths, left_out, is_needed = cx.paths, cx.strategy.left_out, _shown(cx, place) is not None
    if place in left_out and not is_needed:
        _leave(cx, place)
    limit, statements = paths.last_statement, cx.counts.statements
    is_optional = limit == math.inf and not is_needed and _skips_arms(cx)
    if is_optional := is_optional and cx.examples.of(fork[0]) == (not fork[1]):
        paths.last_statement = statements + LONGEST_UNTAKEN_ARM
    try:
        return arm()
    except ArmTooLong:
        if not is_optional:
            raise
        left_out[place] = None
    except UnsupportedError as refusal:
        obstacle = paths.obstacle(refusal)
        obstacle.is_reached |= is_needed
        is_taken = obstacle.is_reached or cx.examples.of(fork[0]) == fork[1]
        if is_taken or isinstance(refusal, TooLongError):
            raise
        left_out[place] = refusal
    finally:
        paths.last_statement = limit
    paths.has_leftovers, cx.counts.statements = True, statements
    _leave(cx, place)


def _skips_arms(cx: Context) -> bool:
    is_large = cx.strategy.outlines and cx.settings.profile.skips_arms
    return bool(is_large and cx.frames and is_installed(cx.frame.function))


def _leave(cx: Context, place: Place) -> NoReturn:
    _emit(cx, FALSE, Exit(place, 0))
    raise Unreachable


def promoted(cx: Context, value: Value, place: Place) -> int | None:
    """What the integer or boolean `value` is in this call, if that is compiled in. Else None."""
    if place not in cx.strategy.promoted or not may_exit(cx):
        return None
    if (expected := _shown(cx, place)) == MANY:
        return None
    expected = cx.examples.of(value) if expected is None else expected
    holds = FALSE if expected is None else _is(value, expected)
    _emit(cx, holds, Exit(place, expected), convert(value, dtype=INT))
    if expected is None or cx.b.facts.truth(holds) is False:
        raise Unreachable
    return int(expected)


def as_constant(cx: Context, value: Value) -> int | None:
    """Like `promoted`. Where it gives None, a refusal that follows has the value compiled in."""
    place = cx.places.next()
    if (found := promoted(cx, value, place)) is None:
        cx.paths.wanted.append(place)
    return found


def _is(value: Value, expected: int) -> Value:
    if value.dtype.kind == "b":
        return value if expected else ~value
    return equal(value, const(expected, value.dtype))


def _emit(cx: Context, holds: Value, guard: Exit, *details: Value) -> None:
    number = len(cx.captures.exits)
    cx.captures.exits.append(guard)
    cx.captures.learns = True
    message = f"this call needs other code (exit {number}{', with {}' * len(details)})"
    make = functools.partial(OtherPathError, number)
    failure = Failure(OtherPathError, message, cx.location, make)
    cx.b.effect(require, holds, TRUE, *details, failure=failure)


def try_out(cx: Context, function: Function) -> None:
    """Restarts if the example can be seen to take an exit, which spares a compilation."""
    if cx.paths.has_leftovers:
        raise Restart
    exits = cx.captures.exits
    if exits and (signal := cx.examples.exit_taken(function)) is not None:
        place = exits[signal.number].place
        if place not in cx.settings.call.outcomes.get(Path, {}):
            cx.strategy.trials.note(exits, signal)
            raise Restart
