"""Lets the threads of one block take turns, from each barrier, shuffle or vote to the next."""

from collections import defaultdict
from collections.abc import Callable, Generator
from typing import Any

from s2sgrad.backends.cuda.emulator.memory import EmulationError
from s2sgrad.backends.support.cuda.language import WARP

# The name of an operation, the place where it is called, and its arguments.
Request = tuple[Any, ...]
Thread = Generator[Request, Any, None]

_BARRIERS = {"syncthreads", "syncthreads_count"}
COLLECTIVES = {"activemask", "match_all_sync", "shfl_down_sync", *_BARRIERS}


def run_block(
    threads: dict[int, Thread],
    enter: Callable[[int], None],
    pass_barrier: Callable[[], None],
    has_failed: Callable[[], bool],
) -> None:
    """`enter` is told which thread runs next. Threads may exit early only after a failed check."""
    answers, waiting = dict.fromkeys(threads), dict[int, Request]()
    while answers:
        for index, answer in answers.items():
            enter(index)
            try:
                waiting[index] = threads[index].send(answer)
            except StopIteration:
                waiting.pop(index, None)
        groups = defaultdict[Any, dict[int, Request]](dict)
        for index, request in waiting.items():
            if request[0] not in _BARRIERS:
                groups[index // WARP, *request[:2]][index] = request
        # A shuffle or vote waits for all the threads that it names.
        ready = [each for each in groups.values() if _is_complete(each)]
        if groups and not ready and not has_failed():
            raise EmulationError("not all the threads that a shuffle or a vote names reach it")
        answers = {}
        for group in ready or groups.values():
            answers |= _in_warp(group)
        if waiting and not answers:
            if len({request[:2] for request in waiting.values()}) > 1:
                raise EmulationError("the threads of a block wait at different barriers")
            if len(waiting) < len(threads) and not has_failed():
                raise EmulationError("only some threads of a block reach a barrier")
            pass_barrier()
            answers = dict.fromkeys(waiting, sum(any(each[2:]) for each in waiting.values()))


def _mask(group: dict[int, Request]) -> int:
    return sum(1 << index % WARP for index in group)


def _is_complete(group: dict[int, Request]) -> bool:
    request = next(iter(group.values()))
    return bool(request[0] == "activemask" or request[2] == _mask(group))


def _in_warp(group: dict[int, Request]) -> dict[int, Any]:
    """The answers to those threads of a warp that have come to one place."""
    name, mask = next(iter(group.values()))[0], _mask(group)
    if name == "activemask":
        return dict.fromkeys(group, mask)
    if name == "match_all_sync":
        is_same = len({each[3] for each in group.values()}) == 1
        return dict.fromkeys(group, (mask if is_same else 0, is_same))
    # Past the end of the warp, a thread keeps its own value.
    return {index: group.get(index + each[4], each)[3] for index, each in group.items()}
