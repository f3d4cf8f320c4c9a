"""Parses the command line, and runs `show`, `export` or `cache`."""

import argparse
import contextlib
import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any

from s2sgrad.api.function import Function, as_function
from s2sgrad.command_line import examples
from s2sgrad.core import disk
from s2sgrad.core.errors import S2SGradError
from s2sgrad.core.options import TARGETS


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    # Argparse cannot take a list that options interrupt, so it hands back the rest.
    given, rest = parser.parse_known_args(arguments)
    if unknown := [each for each in rest if each.startswith("--") or given.command == "cache"]:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    try:
        if given.command == "cache":
            _cache(given.action)
        else:
            _generate(given, given.types + rest)
    except (OSError, S2SGradError, TypeError, ValueError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m s2sgrad")
    commands = parser.add_subparsers(dest="command", required=True)
    summaries = {
        "show": "print the source that is generated for a function or a derivative",
        "export": "write a function or a derivative as a module that needs no s2sgrad",
        "cache": "describe or empty the cache of compiled code",
    }
    show, export, cache = (
        commands.add_parser(name, help=text, description=text) for name, text in summaries.items()
    )
    for each in (show, export):
        each.add_argument(
            "function", help="file.py:function, or a derivative: file.py:function.grad"
        )
        each.add_argument("types", nargs="*", help=examples.HELP)
        each.add_argument(
            "--wrt", help="parameters to differentiate by: names or positions, with commas"
        )
        each.add_argument("--target", choices=TARGETS)
    export.add_argument("-o", "--output", required=True, help="the file to write")
    cache.add_argument("action", choices=("info", "clear"))
    return parser


def _generate(given: argparse.Namespace, types: list[str]) -> None:
    options: dict[str, Any] = {"target": given.target} if given.target else {}
    if given.wrt:
        keys = tuple(int(x) if x.isdigit() else x for x in map(str.strip, given.wrt.split(",")))
        options["wrt"] = keys if keys[1:] else keys[0]
    args, kwargs = examples.examples(types, large=given.command == "export")
    function = _find(given.function, options)
    parameters = function.__signature__.parameters.values()
    if any(each.default is each.empty for each in parameters) and not (args or kwargs):
        raise ValueError(f"give types for {function.__name__}{function.__signature__}: see --help")
    if given.command == "show":
        print(_source(function, args, kwargs), end="")
    else:
        function.export(given.output, *args, **kwargs)
        print(f"{given.output} defines {function._derivation.name}{function.__signature__}")


def _source(function: Function, args: Any, kwargs: Any) -> str:
    """Returns the source. It guesses the results of unknown calls, or it would end at the first."""
    source, program = function.source(*args, **kwargs), function._find(args, kwargs)[1].program
    if program.never_returns and program.captures.learns:
        with contextlib.suppress(S2SGradError):
            return function._guessing().source(*args, **kwargs)
    return source


def _cache(action: str) -> None:
    sizes = [each.st_size for each in disk.entries().values()]
    amount = f"{len(sizes)} entries, {sum(sizes) / 2**20:.1f} MiB"
    if action == "clear":
        disk.clear()
        print(f"removed {amount}, from {disk.folder()}")
    else:
        print(f"{disk.folder()}: {amount} of at most {disk.MOST_BYTES // 2**20} MiB")


def _find(place: str, options: dict[str, Any]) -> Function:
    file, _, path = place.rpartition(":")
    if not (file and path):
        raise ValueError(f"{place!r} is not of the form file.py:function")
    found, names = _imported(Path(file)), path.split(".")
    while names and hasattr(found, names[0]) and not isinstance(found, Function):
        found = getattr(found, names.pop(0))
    if not callable(found):
        raise ValueError(f"{file} has no function {path}")
    function = as_function(found).with_options(**options)
    for name in names:
        if not isinstance(getattr(function, name, None), Function):
            raise ValueError(f"{name!r} is no derivative of {function.__name__}: try grad or jvp")
        function = getattr(function, name)
    return function


def _imported(file: Path) -> Any:
    """Imports `file` as from its own folder. What it prints goes to standard error."""
    if not file.is_file():
        raise ValueError(f"there is no file {file}")
    name = file.stem if file.stem not in sys.modules else f"_shown_{file.stem}"
    loader = SourceFileLoader(name, str(file.resolve()))
    spec = importlib.util.spec_from_file_location(name, loader.path, loader=loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(file.resolve().parent))
    try:
        with contextlib.redirect_stdout(sys.stderr):
            loader.exec_module(module)
    except Exception as error:
        raise ValueError(f"importing {file} raised {type(error).__name__}: {error}") from None
    return module
