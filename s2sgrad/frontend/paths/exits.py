"""Emits exits: in place of an arm, and ahead of code that has a run-time integer compiled in."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

from s2sgrad.core.errors import OtherPathError, UnsupportedError
from s2sgrad.frontend.context import Context, Unreachable
from s2sgrad.frontend.paths.places import Arm, LeaveOut, in_any_pass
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


def follow_arm(cx: Context, arm: Arm, translate: Callable[[], Any]) -> Any:
    """Translates an arm, or else emits an exit in its place."""
    if not may_exit(cx):
        return translate()
    paths, left_out, is_needed = cx.paths, cx.strategy.left_out, _shown(cx, arm.place) is not None
    if arm.place in left_out and not is_needed:
        _leave(cx, arm.place)
    in_package = cx.is_in_package and cx.settings.profile.skips_arms
    arm.is_optional = in_package and not is_needed
    limit, statements = paths.limit, cx.counts.statements
    if arm.is_optional and cx.strategy.outlines and not limit and _is_taken(cx, arm) is False:
        paths.limit = statements + LONGEST_UNTAKEN_ARM, arm
    paths.open_arms.append(arm)
    try:
        return translate()
    except LeaveOut as request:
        if request.arm is not arm:
            raise
        left_out[arm.place] = None
    except UnsupportedError as refusal:
        obstacle = paths.obstacle(refusal)
        obstacle.is_reached |= is_needed
        if obstacle.is_reached or _is_taken(cx, arm) or isinstance(refusal, TooLongError):
            raise
        left_out[arm.place] = refusal
    finally:
        paths.limit = limit
        paths.open_arms.pop()
    paths.has_leftovers, cx.counts.statements = True, statements
    _leave(cx, arm.place)


def _is_taken(cx: Context, arm: Arm) -> bool | None:
    """Whether the call that is being compiled for takes it. None if that is not known."""
    found = cx.examples.of(arm.condition)
    return None if found is None else found == arm.side


def is_taken_by_example(cx: Context) -> bool:
    return may_exit(cx) and all(_is_taken(cx, each) for each in cx.paths.open_arms)


def avoid_python(cx: Context) -> None:
    """Leaves out a package's arm that calls Python, as for a warning, until a call takes it."""
    for arm in reversed(cx.paths.open_arms if may_exit(cx) else ()):
        if arm.is_optional and not _is_taken(cx, arm):
            raise LeaveOut(arm)


def optional_arm(cx: Context) -> Arm | None:
    """The innermost arm, if it may be left out."""
    return next((each for each in cx.paths.open_arms[-1:] if each.is_optional), None)


def _leave(cx: Context, place: Place) -> NoReturn:
    _emit(cx, FALSE, Exit(place, 0))
    raise Unreachable


def promote(cx: Context, places: Iterable[Place]) -> None:
    """Restarts with the values at these places compiled in."""
    cx.strategy.promoted.require(map(in_any_pass, places if may_exit(cx) else ()))


def promoted(cx: Context, value: Value, place: Place) -> int | None:
    """What the integer or boolean `value` is in this call, if that is compiled in. Else None."""
    if in_any_pass(place) not in cx.strategy.promoted or not may_exit(cx):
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
