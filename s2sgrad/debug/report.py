"""The values and gradients that a watched call saw, by name."""

import difflib
import os
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

import numpy as np

from s2sgrad.core.packages import required
from s2sgrad.debug import storage, tables
from s2sgrad.debug.logs import Array, Logs
from s2sgrad.signature.call import Call
from s2sgrad.signature.decoding import Decoder, decoder

Path = str | os.PathLike[str]

_EMPTY = "It is empty: a pattern has to match a whole name, and a helper's are helper.name."


class Report(Mapping[str, Any]):
    """`report[name]` is the gradient at that variable's last assignment."""

    def __init__(self, logs: Logs) -> None:
        self._logs = logs
        numbers = logs.records[:, 0]
        ran, firsts = np.unique(numbers, return_index=True)
        names = (logs.sites[k].name for k in ran[np.argsort(firsts)])
        self._records: dict[str, Array] = {
            name: np.flatnonzero(np.array([site.name == name for site in logs.sites])[numbers])
            for name in dict.fromkeys(names)
            if name is not None
        }

    def __getitem__(self, name: str) -> Any:
        return self._read(self._find(name)[-1:], gradients=True)[0]

    def __iter__(self) -> Iterator[str]:
        return iter(self._records)

    def __len__(self) -> int:
        return len(self._records)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self._records

    def value(self, name: str) -> Any:
        """The value of the last assignment."""
        return self._read(self._find(name)[-1:], gradients=False)[0]

    def history(self, name: str) -> list[Any]:
        """The gradient at each assignment, in order."""
        return self._read(self._find(name), gradients=True)

    def value_history(self, name: str) -> list[Any]:
        """The value of each assignment, in order."""
        return self._read(self._find(name), gradients=False)

    def save(self, path: Path) -> None:
        """Write all of it to an `.npz` file, for `load_report`."""
        storage.save(self._logs, path)

    def plot(self, *names: str, ax: Any = None) -> Any:
        """Draw the norm of the gradient at each assignment, and give Matplotlib's axes.

        With no names: for the variables that a loop assigns, or else for all.
        """
        norms = self._logs.gradient_norms()
        floats = [
            name
            for name, records in self._records.items()
            if any(dtype.kind == "f" for dtype, _ in self._logs.site(records[-1]).leaves)
        ]
        chosen = names or [name for name in floats if len(self._records[name]) > 1] or floats
        curves = {name: norms[self._find(name)] for name in chosen}
        ax = ax or _new_axes()
        for name, curve in curves.items():
            (line,) = ax.plot(curve, marker="." if len(curve) <= 100 else None)
            # Matplotlib reads dollars as mathematics, and hides a label that starts with "_".
            line.set_label((f" {name}" if name.startswith("_") else name).replace("$", r"\$"))
            for place in np.flatnonzero(~np.isfinite(curve))[-1:]:
                ax.axvspan(np.argmin(np.isfinite(curve)), place, color=line.get_color(), alpha=0.15)
        if any((np.isfinite(curve) & (curve > 0)).any() for curve in curves.values()):
            ax.set_yscale("log")
        ax.set(xlabel="assignment", ylabel="norm of the gradient")
        if curves:
            ax.legend()
        return ax

    # A mapping's own comparison would ask arrays for their truth.
    __eq__, __hash__ = object.__eq__, object.__hash__

    def __repr__(self) -> str:
        table = tables.as_text(tables.rows(self._logs, self._records))
        return table if self else f"{table}\n{_EMPTY}"

    def _repr_html_(self) -> str:
        return tables.as_html(tables.rows(self._logs, self._records))

    def _find(self, name: str) -> Array:
        if not isinstance(name, str):
            raise TypeError(f"a report's keys are names, not {name!r}")
        if name in self._records:
            return self._records[name]
        if any(site.name == name for site in self._logs.sites):
            raise UnknownNameError(
                f"{name!r} was watched, but no number or array was assigned to it. "
                "For a list of arrays that grows, probe each item as it is appended."
            )
        in_helpers = [each for each in self if each.rpartition(".")[2] == name.rpartition(".")[2]]
        near = dict.fromkeys(in_helpers + difflib.get_close_matches(name, self, 5, 0.5))
        hint = "Did you mean {}?" if near else "It has {}." if self else _EMPTY
        listed = ", ".join(map(repr, list(near or self)[:20]))
        raise UnknownNameError(f"the report has no {name!r}. {hint.format(listed)}")

    def _read(self, records: Array, *, gradients: bool) -> list[Any]:
        logs, call = self._logs, Call(None)

        @cache
        def decoder_for(site: int) -> Decoder:
            return decoder(logs.sites[site].tree)

        return [
            decoder_for(logs.records[k, 0])(call, logs.leaves(k, gradients=gradients))
            for k in records
        ]


class UnknownNameError(KeyError):
    def __str__(self) -> str:
        return str(self.args[0])


def load_report(path: Path) -> Report:
    """The report that `Report.save` wrote. Nothing in the file is run or unpickled."""
    return Report(storage.load(path))


def _new_axes() -> Any:
    return required("matplotlib.pyplot", "plot").subplots()[1]
