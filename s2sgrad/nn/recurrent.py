"""Recurrent cells, with Keras's order of gates, and the layer that runs one through time."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from s2sgrad.nn.activations import sigmoid
from s2sgrad.nn.checks import Check, finished
from s2sgrad.nn.initializers import glorot, orthonormal_rows


@dataclass(eq=False)
class _Cell:
    """`kernel` is `(in, gates * units)`, and `recurrent_kernel` is `(units, gates * units)`."""

    kernel: Any
    recurrent_kernel: Any
    bias: Any

    _NAME: ClassVar[str]
    _GATES: ClassVar[int]

    def zero_state(self, x: Any) -> Any:
        """The state before the first step, whose input is `x`."""
        dtype = np.result_type(np.asarray(x).dtype, self.kernel.dtype, self.recurrent_kernel.dtype)
        return np.zeros((*np.shape(x)[:-1], len(self.recurrent_kernel)), dtype)

    @classmethod
    def init(cls, rng: Any, inputs: int, units: int, *, dtype: Any = np.float32) -> Self:
        width = cls._GATES * units
        kernels = glorot(rng, (), inputs, width, dtype), orthonormal_rows(rng, units, width, dtype)
        return cls(*kernels, cls._first_bias(units).astype(dtype))

    @classmethod
    def _first_bias(cls, units: int) -> Any:
        return np.zeros(units)

    def _products(self, x: Any, hidden: Any) -> tuple[Check, Any, Any]:
        x, kernel, recurrent = np.asarray(x), self.kernel, self.recurrent_kernel
        check = Check(self._NAME, x, "the kernel", kernel.shape)
        check.that(x.ndim > 0 and kernel.ndim == 2, "the kernel must be (in, gates * units)")
        check.that(
            x.shape[-1] == len(kernel), f"the input's last axis must have size {len(kernel)}"
        )
        units, width = len(recurrent), kernel.shape[1]
        check.that(
            recurrent.shape == (units, width) and width == self._GATES * units,
            f"a recurrent kernel of shape {recurrent.shape} does not fit {self._GATES} gates",
        )
        self._check_state(check, hidden)
        return check, x @ kernel, hidden @ recurrent

    def _check_state(self, check: Check, state: Any) -> None:
        wanted = (*check.shape[:-1], len(self.recurrent_kernel))
        check.beside("the state", np.shape(state)).that(
            np.shape(state) == wanted, f"the state needs the shape {wanted}"
        )

    def _gate(self, sums: Any, position: int) -> Any:
        units = len(self.recurrent_kernel)
        return sums[..., position * units : (position + 1) * units]


class SimpleRNNCell(_Cell):
    """Its output, which is also its state, is `tanh(x @ kernel + state @ recurrent + bias)`."""

    _NAME, _GATES = "SimpleRNNCell", 1

    def __call__(self, x: Any, state: Any) -> tuple[Any, Any]:
        check, from_input, from_state = self._products(x, state)
        hidden = finished(check, from_input + from_state, self.bias, np.tanh)
        return hidden, hidden


class LSTMCell(_Cell):
    """The gates are input, forget, candidate and output. The state is `(hidden, cell)`."""

    _NAME, _GATES = "LSTMCell", 4

    def __call__(self, x: Any, state: Any) -> tuple[Any, Any]:
        is_pair = not isinstance(state, np.ndarray) and len(state) == 2
        Check(self._NAME, np.asarray(x)).that(is_pair, "the state must be a pair (hidden, cell)")
        hidden, cell = state
        check, from_input, from_state = self._products(x, hidden)
        self._check_state(check, cell)
        sums = finished(check, from_input + from_state, self.bias, None)
        admitted = sigmoid(self._gate(sums, 0)) * np.tanh(self._gate(sums, 2))
        cell = sigmoid(self._gate(sums, 1)) * cell + admitted
        hidden = sigmoid(self._gate(sums, 3)) * np.tanh(cell)
        return hidden, (hidden, cell)

    def zero_state(self, x: Any) -> Any:
        return super().zero_state(x), super().zero_state(x)

    @classmethod
    def _first_bias(cls, units: int) -> Any:
        """The forget gate starts open, so that gradients reach far back."""
        return np.repeat(np.array([0.0, 1.0, 0.0, 0.0]), units)


class GRUCell(_Cell):
    """The gates are update, reset and candidate. The reset applies after the product.

    `bias` has two rows: one for the input's product, and one for the state's.
    """

    _NAME, _GATES = "GRUCell", 3

    def __call__(self, x: Any, state: Any) -> tuple[Any, Any]:
        check, from_input, from_state = self._products(x, state)
        if self.bias is not None:
            wanted = (2, from_input.shape[-1])
            check.beside("the bias", self.bias.shape).that(
                self.bias.shape == wanted, f"the bias needs the shape {wanted}"
            )
            from_input, from_state = from_input + self.bias[0], from_state + self.bias[1]
        update = sigmoid(self._gate(from_input, 0) + self._gate(from_state, 0))
        reset = sigmoid(self._gate(from_input, 1) + self._gate(from_state, 1))
        candidate = np.tanh(self._gate(from_input, 2) + reset * self._gate(from_state, 2))
        hidden = update * state + (1 - update) * candidate
        return hidden, hidden

    @classmethod
    def _first_bias(cls, units: int) -> Any:
        return np.zeros((2, 3 * units))


@dataclass(eq=False)
class RNN:
    """Runs `cell(x, state)`, which gives `(output, state)`, along the second axis."""

    cell: Any

    def __call__(self, xs: Any, state: Any = None) -> tuple[Any, Any]:
        """Gives the outputs, stacked along that axis, and the last state."""
        xs = np.asarray(xs)
        kernel: Any = getattr(self.cell, "kernel", None)
        check = Check("RNN", xs, "" if kernel is None else "the cell's kernel", np.shape(kernel))
        check.that(xs.ndim == 3, "the input must be (batch, time, features)")
        check.that(xs.shape[1] > 0, "the input has no time steps")
        if isinstance(self.cell, _Cell):
            problem = f"the input must have the {len(kernel)} features that {self.cell._NAME} takes"
            check.that(xs.shape[2] == len(kernel), problem)
        if state is None:
            check.that(hasattr(self.cell, "zero_state"), "the cell has no zero_state: pass a state")
            state = self.cell.zero_state(xs[:, 0])
        outputs = []
        for t in range(xs.shape[1]):
            output, state = self.cell(xs[:, t], state)
            outputs.append(output)
        return np.stack(outputs, 1), state
