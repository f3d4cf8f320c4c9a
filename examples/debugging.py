"""Find a vanishing gradient, and then a NaN, in a recurrence.

Needs `pip install ".[plot]"`, and writes vanishing_gradient.png.
"""

import numpy as np

import s2sgrad as sg


def recall(weights, inputs):
    """How badly the last state recalls the first input."""
    state = np.zeros(len(weights))
    for x in inputs:
        state = np.tanh(weights @ state + x)
    return np.sum((state - inputs[0]) ** 2)


def misfit(leak, rain, observed):
    """A reservoir drains by Torricelli's law, in Euler steps."""
    level, total = 1.0, 0.0
    for day in range(len(rain)):
        outflow = leak * np.sqrt(level)
        level = level + rain[day] - outflow
        total += (level - observed[day]) ** 2
    return total


def main():
    rng = np.random.default_rng(0)
    inputs, weights = 0.1 * rng.standard_normal((60, 16)), 0.1 * rng.standard_normal((16, 16))

    print("Why does it not learn to recall?")
    report = sg.watch(recall, "weights", "state")(weights, inputs)
    print(report)
    report.plot("state").figure.savefig("vanishing_gradient.png")
    for kind, matrix in (("small", weights), ("orthogonal", np.linalg.qr(weights)[0])):
        first, *_, last = sg.watch(recall, "state")(matrix, inputs).history("state")
        share = np.linalg.norm(first) / np.linalg.norm(last)
        print(f"with {kind} weights, the first state gets {share:.1e} of the last one's gradient")

    print("\nWhy is the gradient NaN?")
    rain, observed = np.repeat([0.3, 0.0, 0.3], 10), np.ones(30)
    print(sg.find_nonfinite(misfit)(0.3, rain, observed))
    levels = sg.watch(misfit, "level")(0.3, rain, observed).value_history("level")
    day = np.argmax(np.isnan(levels)) - 1
    print(f"after {day} days the level is {levels[day]:.4f}: that step drained more than there was")


if __name__ == "__main__":
    main()
