"""An eccentric orbit by the Taylor series of its solution, to rounding error in few steps."""

import numpy as np

import s2sgrad as sg

ORDER = 20


def velocity(state):
    x, y, u, v = state
    pull = (x * x + y * y) ** -1.5
    return np.array([u, v, -pull * x, -pull * y])


def path(t, terms):
    state = terms[-1]
    for k in range(len(terms) - 2, -1, -1):
        state = terms[k] + t * state
    return state


@sg.differentiate
def advance(state, duration):
    steps = 0
    while duration > 0:
        # The first k terms of the path give term k of its velocity, and so its own next term.
        terms = np.zeros((ORDER + 1, 4))
        terms[0] = state
        for k in range(ORDER):
            series = sg.taylor(lambda t, terms: velocity(path(t, terms)), ORDER)(0.0, 1.0, terms)
            terms[k + 1] = series[k] / (k + 1)
        step = min(duration, (1e-17 / abs(terms[-1]).max()) ** (1 / ORDER))
        state, duration, steps = path(step, terms), duration - step, steps + 1
    return state, steps


def main():
    start = np.array([0.4, 0.0, 0.0, 2.0])  # Its period is 2 pi.
    end, steps = advance(start, 2 * np.pi)
    error = abs(end - start).max()
    print(f"one orbit in {steps} steps, back to within {error:.0e}")
    return steps, error


if __name__ == "__main__":
    main()
