"""Fit the Lotka-Volterra model to the Hudson's Bay Company's pelt counts, 1900-1920.

The model is an ordinary RK4 loop. s2sgrad supplies its gradient for the fit, and its Hessian for
the standard errors.
"""

import numpy as np
from scipy.optimize import minimize

from s2sgrad import differentiate

# Thousands of pelts in each year.
# fmt: off
HARE = [30.0, 47.2, 70.2, 77.4, 36.3, 20.6, 18.1, 21.4, 22.0, 25.4, 27.1,
        40.3, 57.0, 76.6, 52.3, 19.5, 11.2, 7.6, 14.6, 16.2, 24.7]
LYNX = [4.0, 6.1, 9.8, 35.2, 59.4, 41.7, 19.0, 13.0, 8.3, 9.1, 7.4,
        8.0, 12.3, 19.5, 45.7, 51.1, 29.7, 15.8, 9.7, 10.1, 8.6]
# fmt: on
PELTS = np.column_stack([HARE, LYNX])
NAMES = ("a", "b", "c", "d", "h0", "l0")
STEPS_PER_YEAR = 40


def rates(state, a, b, c, d):
    hare, lynx = state
    return np.array([hare * (a - b * lynx), lynx * (d * hare - c)])


def simulate(parameters, samples, steps, dt):
    """Both populations, after every `steps` steps of size `dt`."""
    a, b, c, d, hare, lynx = parameters
    state = np.array([hare, lynx])
    path = np.empty((samples, 2))
    path[0] = state
    for sample in range(1, samples):
        for _ in range(steps):
            k1 = rates(state, a, b, c, d)
            k2 = rates(state + 0.5 * dt * k1, a, b, c, d)
            k3 = rates(state + 0.5 * dt * k2, a, b, c, d)
            k4 = rates(state + dt * k3, a, b, c, d)
            state = state + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        path[sample] = state
    return path


@differentiate
def misfit(log_parameters, pelts):
    """Least squares on the logarithms. Fitting logarithms also keeps the parameters positive."""
    path = simulate(np.exp(log_parameters), len(pelts), STEPS_PER_YEAR, 1 / STEPS_PER_YEAR)
    return np.sum((np.log(path) - np.log(pelts)) ** 2)


def save_plot(parameters, file="lotka_volterra.png"):
    try:
        from matplotlib.figure import Figure
    except ImportError:
        print("Install matplotlib to get a plot of the fit.")
        return
    years = np.linspace(1900, 1920, 401)
    path = simulate(parameters, len(years), 1, years[1] - years[0])
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for k, animal in enumerate(("hare", "lynx")):
        axes.plot(years, path[:, k], color=f"C{k}", label=animal)
        axes.plot(years[::20], PELTS[:, k], "o", color=f"C{k}")
    axes.set(xlabel="year", ylabel="pelts (thousands)", xticks=years[::100])
    axes.legend()
    figure.savefig(file, dpi=150)
    print(f"The plot is in {file}.")


def main():
    guess = np.log([0.5, 0.025, 0.8, 0.025, 30.0, 4.0])
    fit = minimize(misfit.value_and_grad, guess, args=(PELTS,), jac=True, method="BFGS")
    parameters = np.exp(fit.x)

    # For least squares, the covariance is twice the residual variance times the inverse Hessian.
    variance = fit.fun / (PELTS.size - len(guess))
    covariance = 2 * variance * np.linalg.inv(misfit.hessian(fit.x, PELTS))
    errors = parameters * np.sqrt(np.diag(covariance))

    print("h' = h (a - b l),  l' = l (d h - c)\n")
    for name, value, error in zip(NAMES, parameters, errors, strict=True):
        print(f"{name:>2} = {value:<9.5g} +/- {error:.2g}")
    print(f"\nsum of squares = {fit.fun:.5f}, after {fit.nfev} gradients\n")

    lines = misfit.value_and_grad.source().splitlines()
    backward = next(k for k, line in enumerate(lines) if line.endswith(", -1):"))
    print(
        "Where the generated source turns around:\n", *lines[backward : backward + 18], "", sep="\n"
    )
    save_plot(parameters)


if __name__ == "__main__":
    main()
