"""Checks that a tangent or cotangent has the structure and shapes of its primal."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from s2sgrad.core.device_arrays import DeviceArray, described
from s2sgrad.core.records import Complex, Packed, Sparse, Stream, Table
from s2sgrad.core.trees import assemble, children, leaves, map_instances


def is_float(leaf: Any) -> bool:
    """Whether `leaf` is a real or complex floating-point number or array."""
    if isinstance(leaf, float | complex | np.inexact):
        return True
    leaf = described(leaf)
    return isinstance(leaf, np.ndarray | DeviceArray) and leaf.dtype.kind in "fc"


def float_leaves(tree: Any) -> list[Any]:
    return [leaf for leaf in leaves(tree) if is_float(leaf)]


def without_labels(tree: Any) -> Any:
    """Replaces each pandas table in `tree` by the array of its values."""
    return map_instances(Table, lambda table: table.all_values, tree)


def matched(like: Any, conformed: Any) -> Iterator[tuple[Any, Any]]:
    """Pairs the leaves of `like` with those of `conformed`, skipping each that is None."""
    like = like.all_values if isinstance(like, Table) else like
    if isinstance(conformed, Packed):
        like, conformed = like.values, conformed.values
    if (items := children(conformed)) is None:
        if conformed is not None:
            yield like, conformed
        return
    for key, item in items.items():
        yield from matched((children(like) or {})[key], item)


class Conformer:
    """Conforms concrete numbers and arrays. The frontend subclasses it for symbolic ones."""

    takes_integers = False  # Whether an integer may have a tangent, which is then optional.

    def conform(self, given: Any, like: Any, role: str, owner: str) -> Any:
        """Gives `given` the containers and dtypes of `like`, with None where that has no float."""
        if isinstance(given, Table):
            if isinstance(like, Table):
                self.check_labels(given, like, role, owner)
            given = given.all_values
        like = like.all_values if isinstance(like, Table) else like
        expected = children(like)
        if isinstance(like, Sparse) or (self.takes_integers and isinstance(like, Stream)):
            return None
        if not self.has_floats(like) and (expected is None or isinstance(like, Packed)):
            return self.for_integer(given, like, role, owner) if self.takes_integers else None
        if expected is None:
            return self.conform_leaf(given, like, role, owner)
        if isinstance(like, Complex):
            parts = self.complex_parts(given)
            return Complex(*(self.conform_leaf(each, like.real, role, owner) for each in parts))
        if isinstance(like, Packed):
            values = given.values if isinstance(given, Packed) else given
            return Packed(self.conform(values, like.values, role, owner))
        is_sequence = isinstance(like, tuple | list)
        items = self.rows(given, len(expected)) if is_sequence else children(given)
        needed = [key for key, item in expected.items() if self.has_floats(item)]
        if items is None and not needed:
            items = {}
        if (
            items is None
            or not set(needed) <= items.keys() <= expected.keys()
            or (is_sequence and items and len(items) != len(expected))
        ):
            raise ValueError(f"{role} is {_outline(given)}, but {owner} is {_outline(like)}")
        parts = [
            self.conform(items.get(k), item, f"{role}[{k!r}]", f"{owner}[{k!r}]")
            for k, item in expected.items()
        ]
        return assemble(like, expected, parts)

    def check_labels(self, given: Table, like: Table, role: str, owner: str) -> None:
        """A subclass that can see the labels compares them. Here tables match by position."""

    def for_integer(self, given: Any, like: Any, role: str, owner: str) -> Any:
        """Conforms an integer's tangent in its own dtype. Gives None for a mere placeholder."""
        if isinstance(like, Packed):
            given = given.values if isinstance(given, Packed) else given
            values = self.for_integer(given, like.values, role, owner)
            return None if values is None else Packed(values)
        if self.kind_of(like) not in ("i", "u"):
            return None
        is_numeric = any(self.kind_of(each) in ("i", "u", "f") for each in leaves(given))
        is_scalar = children(given) is None and not self.rank_of(given)
        if not is_numeric or (is_scalar and self.rank_of(like)):
            return None
        return self.conform_leaf(given, like, role, owner)

    def kind_of(self, leaf: Any) -> str:
        """Returns NumPy's letter for the kind of the leaf's dtype, or "" if it has no dtype."""
        leaf = np.asarray(leaf) if isinstance(leaf, int | float) else leaf
        return leaf.dtype.kind if isinstance(leaf, np.ndarray | np.generic | DeviceArray) else ""

    def rank_of(self, leaf: Any) -> int:
        return getattr(leaf, "ndim", 0)

    def has_floats(self, like: Any) -> bool:
        items = children(like)
        if items is None:
            return self.is_float(like)
        return not isinstance(like, Sparse) and any(map(self.has_floats, items.values()))

    def is_float(self, like: Any) -> bool:
        return is_float(like)

    def rows(self, given: Any, count: int) -> dict[Any, Any] | None:
        given = given.values if isinstance(given, Packed) else given
        is_array = isinstance(given, np.ndarray) and given.ndim
        return dict(enumerate(given)) if is_array else children(given)

    def complex_parts(self, given: Any) -> list[Any]:
        given = given.values if isinstance(given, Packed) else given
        return [np.real(given), np.imag(given)]  # These also read the fields of a `Complex`.

    def conform_leaf(self, given: Any, like: Any, role: str, owner: str) -> Any:
        are_integers = type(given) is type(like) is int
        if are_integers or (type(given) is float and isinstance(like, float | int)):
            return given
        array: Any = given.values if isinstance(given, Packed) else given
        try:
            array = array if isinstance(array, DeviceArray) and array.ndim else np.asarray(array)
        except ValueError:
            array = np.asarray(None)
        if array.dtype.kind not in "biuf":
            raise ValueError(
                f"{role} is {_outline(given)}, but {owner} is real, with shape {np.shape(like)}"
            )
        if array.shape != np.shape(like):
            raise ValueError(
                f"{role} has shape {array.shape}, but {owner} has shape {np.shape(like)}"
            )
        array = array.astype(np.result_type(like), copy=False) if is_float(like) else array
        return array if array.ndim else array[()]


def _outline(tree: Any) -> str:
    items = children(tree)
    if isinstance(tree, Complex):
        return "complex"
    if isinstance(tree, np.ndarray | DeviceArray):
        return f"an array of {tree.dtype} with shape {tree.shape}"
    if items is None:
        return "None" if tree is None else f"a {type(tree).__name__}"
    contents = f"of {len(items)}" if isinstance(tree, tuple | list) else f"with {list(items)}"
    return f"a {type(tree).__name__} {contents}"
