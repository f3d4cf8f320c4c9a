"""Finds a kernel's cubin: among those built ahead, in the cache, or else by compiling it."""

import ast
import functools
import hashlib
import inspect
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from s2sgrad.backends.cuda.compiler import chosen_compiler, compile_cubin, installed_version
from s2sgrad.backends.support.cuda.language import DeviceFunction, Kernel
from s2sgrad.core import disk
from s2sgrad.core.errors import DeviceError
from s2sgrad.core.files import replacing

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def file_name(kernel: Kernel, architecture: str) -> str:
    """The name depends only on source, types and architecture, so all machines agree on it."""
    key = hashlib.sha256(ascii((_source(kernel), kernel.types)).encode()).hexdigest()
    return f"{key[:32]}.{architecture}.cubin"


def _source(function: DeviceFunction) -> str:
    """The function's source without name or comments, plus the constants and functions it uses."""
    (tree,) = ast.parse(inspect.getsource(function.function)).body
    assert isinstance(tree, ast.FunctionDef)
    parts = [ast.unparse(each) for each in (tree.args, *tree.body)]
    for name in function.function.__code__.co_names:
        used = function.function.__globals__.get(name)
        if isinstance(used, DeviceFunction | int | float):
            parts.append(_shared_source(used) if isinstance(used, DeviceFunction) else repr(used))
    return "\n".join(parts)


_shared_source = functools.cache(_source)


def cubin_for(kernel: Kernel, architecture: str, *, cache: bool) -> bytes:
    name, folder = file_name(kernel, architecture), os.environ.get("S2SGRAD_CUBINS")
    if folder and (path := Path(folder, name)).is_file():
        return _read(path)
    tools = chosen_compiler(), "nvidia-nvvm", "nvidia-nvjitlink"
    key = disk.digest(name, [(each, installed_version(each)) for each in tools])
    if cache and (entry := disk.read(key)) is not None:
        return bytes(entry)
    cubin = compile_cubin(kernel, architecture)
    if cache:
        disk.write(key, bytes(cubin))
    return cubin


def _read(path: Path) -> bytes:
    """The driver is told no length, so it would read past the end of a file that was cut short."""
    contents = path.read_bytes()
    cubin, checksum = contents[:-_CHECKSUM_BYTES], contents[-_CHECKSUM_BYTES:]
    if hashlib.sha256(cubin).digest() != checksum:
        raise DeviceError(f"{path} is damaged: delete it, and build it again")
    return cubin


def write_cubins(
    kernels: Sequence[Kernel], architectures: Iterable[str], folder: Path, *, cache: bool
) -> list[Path]:
    """Each file is a cubin and then its checksum."""
    wanted = {file_name(x, each): (x, each) for each in architectures for x in kernels}
    cubins = {folder / name: cubin_for(*pair, cache=cache) for name, pair in wanted.items()}
    folder.mkdir(parents=True, exist_ok=True)
    for path, cubin in cubins.items():
        with replacing(path) as file:
            file.write(cubin + hashlib.sha256(cubin).digest())
    return list(cubins)
