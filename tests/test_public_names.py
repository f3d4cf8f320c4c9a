"""Programs that are written against one release work in every later one."""

import dataclasses
import inspect
from pathlib import Path

import s2sgrad as sg
from s2sgrad.core.options import Options

PINNED = Path(__file__).with_name("public_names.txt")


def spelled(name, thing):
    if not callable(thing) or (isinstance(thing, type) and not dataclasses.is_dataclass(thing)):
        return name
    signature = inspect.signature(thing)
    parameters = [x.replace(annotation=x.empty) for x in signature.parameters.values()]
    return f"{name}{inspect.Signature(parameters)}"


def members(name, kind):
    owners = [each for each in kind.__mro__ if each.__module__.startswith("s2sgrad")]
    keys = {key for owner in owners for key in vars(owner) if key == "__call__" or key[0] != "_"}
    keys -= (
        {each.name for each in dataclasses.fields(kind)}
        if dataclasses.is_dataclass(kind)
        else set()
    )
    return [spelled(f"{name}.{key}", getattr(kind, key)) for key in sorted(keys)]


def public_lines():
    yield spelled("options", Options)
    for module in (sg, sg.nn, sg.interop, sg.distributed):
        for key in sorted(module.__all__):
            name, thing = f"{module.__name__}.{key}", getattr(module, key)
            yield spelled(name, thing)
            yield from members(name, thing) if isinstance(thing, type) else ()
    for make in (sg.custom_jvp, sg.custom_vjp):
        yield from members(f"s2sgrad.{make.__name__}()", type(make(abs)))


def test_they_are_as_pinned():
    assert list(public_lines()) == PINNED.read_text(encoding="utf-8").splitlines()
