"""Small but complete models, written the way their fields write them."""

import math

import numpy as np
from numba import njit, prange
from scipy.special import gammaln, logsumexp
from support.conformance.casekit import case


def sample(seed, *shape, low=-1.0, high=1.0):
    return np.random.RandomState(seed).uniform(low, high, shape)


@njit
def eccentric_anomaly(mean_anomaly, ecc, tol=1e-14, maxiter=50):
    anomaly = mean_anomaly + ecc if mean_anomaly < np.pi else mean_anomaly - ecc
    for _ in range(maxiter):
        step = (anomaly - ecc * np.sin(anomaly) - mean_anomaly) / (1 - ecc * np.cos(anomaly))
        anomaly -= step
        if abs(step) < tol:
            return anomaly
    return np.nan


@case(np.array([1.1, 0.2, 0.1]), np.array([-0.2, 0.95, 0.3]), 9.4, wrt=(0, 1, 2))
def kepler_propagation_miss_distance(r0, v0, tof, mu=1.0):
    radius = np.linalg.norm(r0)
    a = 1 / (2 / radius - v0 @ v0 / mu)
    if a <= 0:
        raise ValueError("the orbit is not elliptic")
    h = np.cross(r0, v0)
    ecc = np.linalg.norm(np.cross(v0, h) / mu - r0 / radius)
    n = np.sqrt(mu / a**3)
    e0 = np.arctan2(r0 @ v0 / np.sqrt(mu * a), 1 - radius / a)
    mean_anomaly = (e0 - ecc * np.sin(e0) + n * tof) % (2 * np.pi)
    swept = eccentric_anomaly(mean_anomaly, ecc) - e0
    elapsed = (mean_anomaly - (e0 - ecc * np.sin(e0))) / n
    f = 1 - a / radius * (1 - np.cos(swept))
    g = elapsed - (swept - np.sin(swept)) / n
    return np.linalg.norm(f * r0 + g * v0 - np.array([0.0, 1.0, 0.5]))


@case(1.0, 1.07, 0.04, 0.27, 1.5, wrt=(0, 1, 2, 3, 4))
def american_put_on_a_binomial_tree(spot, strike, rate, vol, expiry, steps=9):
    dt = expiry / steps
    up = math.exp(vol * math.sqrt(dt))
    down = 1.0 / up
    p = (math.exp(rate * dt) - down) / (up - down)
    discount = math.exp(-rate * dt)
    prices = spot * up ** np.arange(steps, -steps - 1, -2)
    values = np.maximum(strike - prices, 0.0)
    for level in range(steps - 1, -1, -1):
        for node in range(level + 1):
            prices[node] *= down
            hold = discount * (p * values[node] + (1 - p) * values[node + 1])
            values[node] = max(hold, strike - prices[node])
    return values[0]


@case(1.0, 0.03, 0.25, wrt=(0, 1, 2))
def asian_option_by_seeded_monte_carlo(spot, rate, vol, strike=0.97, paths=6, steps=5, seed=11):
    np.random.seed(seed)
    dt = 1.0 / steps
    drift = (rate - 0.5 * vol * vol) * dt
    payoff = 0.0
    for _ in range(paths):
        shocks = np.random.standard_normal(steps)
        for sign in (1, -1):
            s, average = spot, 0.0
            for t in range(steps):
                s *= np.exp(drift + sign * vol * np.sqrt(dt) * shocks[t])
                average += s / steps
            payoff += max(average - strike, 0.0)
    return np.exp(-rate) * payoff / (2 * paths)


def seir_rates(t, y, beta, sigma, gamma, contacts):
    s, e, i, _r = y
    lockdown = 0.6 if 2.1 <= t < 4.1 else 1.0
    infections = lockdown * beta * s * (contacts @ (i / y.sum(axis=0)))
    return np.array([-infections, infections - sigma * e, sigma * e - gamma * i, gamma * i])


def runge_kutta_step(f, t, y, h, *args):
    k1 = f(t, y, *args)
    k2 = f(t + h / 2, y + h / 2 * k1, *args)
    k3 = f(t + h / 2, y + h / 2 * k2, *args)
    k4 = f(t + h, y + h * k3, *args)
    return y + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)


@case(
    np.log([0.9, 0.5, 0.3]),
    np.array([[1.4, 0.5], [0.3, 0.9]]),
    np.array([3, 5, 4, 6, 5, 9]),
    wrt=(0, 1),
)
def age_structured_epidemic_likelihood(log_rates, contacts, reported):
    beta, sigma, gamma = np.exp(log_rates)
    y = np.zeros((4, 2))
    y[0], y[1, 0], y[2] = [300, 200], 6, 2
    loglik = 0.0
    for day, cases in enumerate(reported):
        before = y[0].sum()
        y = runge_kutta_step(seir_rates, day, y, 1.0, beta, sigma, gamma, contacts)
        expected = before - y[0].sum()
        loglik += cases * np.log(expected) - expected - gammaln(cases + 1)
    return -loglik


@case(np.array([0.09, 0.13, 0.06]), np.array([1.38, 2.1, 1.62]), 0.3, wrt=(0, 1, 2))
def thin_film_reflectance_by_transfer_matrices(thickness, index, incidence):
    substrate = 1.52 - 0.02j
    transverse = math.sin(incidence)
    total = 0.0
    for wavelength in (0.45, 0.55, 0.65):
        stack = np.eye(2, dtype=np.complex128)
        for d, n in zip(thickness, index):
            admittance = np.sqrt(n**2 - transverse**2)
            delta = 2 * np.pi * admittance * d / wavelength
            c, s = np.cos(delta), np.sin(delta)
            stack = stack @ np.array([[c, 1j * s / admittance], [1j * admittance * s, c]])
        b, c = stack @ np.array([1, np.sqrt(substrate**2 - transverse**2)])
        r = (math.cos(incidence) * b - c) / (math.cos(incidence) * b + c)
        total += (r * r.conjugate()).real
    return total / 3


def link_transform(theta, d, a, alpha):
    ct, st, ca, sa = np.cos(theta), np.sin(theta), np.cos(alpha), np.sin(alpha)
    out = np.identity(4)
    out[:3, :3] = [[ct, -st * ca, st * sa], [st, ct * ca, -ct * sa], [0, sa, ca]]
    out[:3, 3] = a * ct, a * st, d
    return out


@case(sample(1, 4), sample(2, 4, 3, low=0.2, high=1.2), wrt=(0, 1))
def robot_arm_reach_and_manipulability(joints, links):
    frames = [np.eye(4)]
    for q, link in zip(joints, links):
        frames.append(frames[-1] @ link_transform(q, *link))
    tip = frames[-1][:3, 3]
    jacobian = np.empty((3, len(joints)))
    for k, frame in enumerate(frames[:-1]):
        jacobian[:, k] = np.cross(frame[:3, 2], tip - frame[:3, -1])
    manipulability = np.sqrt(np.linalg.det(jacobian @ jacobian.T))
    return np.sum((tip - [1.0, 0.5, 0.8]) ** 2) - 0.1 * np.log(manipulability)


@njit
def prism_corner(x, y, z):
    r = np.sqrt(x**2 + y**2 + z**2)
    if r == 0.0:
        return 0.0
    return x * np.log(y + r) + y * np.log(x + r) - z * np.arctan2(x * y, z * r)


@njit(parallel=True)
def prism_gravity(stations, prisms, density, out):
    for s in prange(stations.shape[0]):
        for p in range(prisms.shape[0]):
            result = 0
            for i in range(2):
                for j in range(2):
                    for k in range(2):
                        result += (-1) ** (i + j + k) * prism_corner(
                            prisms[p, i] - stations[s, 0],
                            prisms[p, 2 + j] - stations[s, 1],
                            prisms[p, 4 + k] - stations[s, 2],
                        )
            out[s] += density[p] * result


@case(
    np.array([[-0.5, 0.4, -0.3, 0.6, 0.5, 1.2], [0.7, 1.5, -0.9, 0.1, 0.8, 1.9]]),
    np.array([2.1, -0.8]),
    sample(3, 5, 3) * [1.5, 1.5, 0.1],
    wrt=(0, 1),
)
def gravity_anomaly_of_prisms(prisms, density, stations):
    predicted = np.zeros(stations.shape[0], dtype=np.float64)
    prism_gravity(stations, prisms, density, predicted)
    return np.mean((predicted - np.linspace(0.1, 0.5, predicted.size)) ** 2)


def garch_variances(params, residuals, variances, backcast):
    omega, alpha, leverage, beta = params
    for t in range(residuals.shape[0]):
        variances[t] = omega
        if t - 1 < 0:
            variances[t] += (alpha + 0.5 * leverage + beta) * backcast
        else:
            variances[t] += (alpha + leverage * (residuals[t - 1] < 0)) * residuals[t - 1] ** 2
            variances[t] += beta * variances[t - 1]
        variances[t] = min(max(variances[t], 1e-6), 1e3)
    return variances


@case(np.array([0.05, 0.1, 0.08, 0.12, 0.7, 6.5]), sample(4, 14, low=-1.5, high=1.5), wrt=(0, 1))
def asymmetric_garch_with_student_errors(theta, returns):
    residuals = returns - theta[0]
    nu = theta[-1]
    decay = 0.94 ** np.arange(min(75, len(returns)))
    backcast = float(np.sum(residuals**2 * (decay / decay.sum())))
    variances = np.zeros_like(residuals)
    garch_variances(theta[1:-1], residuals, variances, backcast)
    loglik = gammaln((nu + 1) / 2) - gammaln(nu / 2) - np.log(np.pi * (nu - 2)) / 2
    loglik -= 0.5 * np.log(variances)
    loglik -= (nu + 1) / 2 * np.log(1 + residuals**2 / variances / (nu - 2))
    return -loglik.sum()


@case(
    np.array([0.4, 0.9, 0.6]),
    np.array([[0.1, 0.3], [0.7, 0.2], [np.nan, np.nan], [1.9, 0.8], [2.2, 0.4]]),
)
def kalman_filter_marginal_likelihood(theta, observations):
    dt = 0.5
    transition = np.array([[1.0, dt], [0.0, theta[1]]])
    process = theta[0] ** 2 * np.array([[dt**3 / 3, dt**2 / 2], [dt**2 / 2, dt]])
    sensor = np.array([[1.0, 0.0], [0.2, 1.0]])
    noise = np.diag([theta[2] ** 2, 0.3])
    x, cov = np.zeros((2, 1)), np.eye(2)
    loglik = 0
    for z in observations:
        x = np.dot(transition, x)
        cov = np.dot(transition, cov).dot(transition.T) + process
        if np.any(np.isnan(z)):
            continue
        innovation = z.reshape(-1, 1) - sensor @ x
        s = sensor @ cov @ sensor.T + noise
        gain = cov @ sensor.T @ np.linalg.inv(s)
        x += gain @ innovation
        keep = np.eye(2) - gain @ sensor
        cov = keep @ cov @ keep.T + gain @ noise @ gain.T
        loglik -= 0.5 * (
            (innovation.T @ np.linalg.solve(s, innovation)).item()
            + np.log(np.linalg.det(2 * np.pi * s))
        )
    return loglik


REACTANTS = np.array([[1, 1, 0, 0], [0, 0, 1, 0], [0, 2, 0, 0]])
PRODUCTS = np.array([[0, 0, 1, 0], [1, 0, 0, 1], [0, 1, 0, 1]])


@case(
    np.array([1.2, 0.8, 0.3]),
    np.array([0.9, 1.4, 0.6]),
    np.array([1.0, 0.8, 0.1, 0.05]),
    wrt=(0, 1, 2),
)
def reaction_network_by_implicit_euler(log_prefactor, activation, initial, temperature=1.1):
    k = np.exp(log_prefactor - activation / temperature)
    stoichiometry = (PRODUCTS - REACTANTS).T
    c, h = initial.copy(), 0.4
    for _step in range(4):
        previous = c.copy()
        for _iteration in range(25):
            rates = k * np.prod(c**REACTANTS, axis=1)
            residual = c - previous - h * stoichiometry @ rates
            jacobian = np.eye(c.size) - h * stoichiometry @ (rates[:, None] * REACTANTS / c)
            update = np.linalg.solve(jacobian, residual)
            c -= update
            if np.max(np.abs(update)) < 1e-13:
                break
        else:
            raise RuntimeError("Newton iteration failed")
    return c[3] / (c[2] + c[0])


@case(np.array([1.4, 0.2]), 0.8, wrt=(0, 1))
def adaptive_step_van_der_pol(y0, mu, t_end=2.0, tol=2e-3):
    def rhs(y):
        return np.array([y[1], mu * (1 - y[0] ** 2) * y[1] - y[0]])

    t, h, y = 0.0, 0.8, y0
    k1 = rhs(y)
    done = False
    while not done:
        last = t + h >= t_end
        if last:
            h = t_end - t
        k2 = rhs(y + 0.5 * h * k1)
        k3 = rhs(y + 0.75 * h * k2)
        candidate = y + h * (2 * k1 + 3 * k2 + 4 * k3) / 9
        k4 = rhs(candidate)
        error = np.linalg.norm(h * (-5 * k1 / 72 + k2 / 12 + k3 / 9 - k4 / 8)) / tol
        if error <= 1.0:
            t, y, k1, done = t + h, candidate, k4, last
        h *= min(3.0, max(0.2, 0.8 * error ** (-1 / 3)))
    return y[0] ** 2 + 0.5 * y[1]


@case(np.array([5.2, -9.0, 0.25, 4.5, 1.3]), np.linspace(0.0, 17.0, 6), wrt=(0, 1))
def solar_cell_current_by_masked_newton(params, voltage):
    photocurrent, log_saturation, series, log_shunt, thermal = params
    saturation, shunt = np.exp(log_saturation), np.exp(log_shunt)
    voltage = np.atleast_1d(voltage) * 0.7
    current = np.full_like(voltage, photocurrent)
    pending = np.ones(voltage.shape, dtype=bool)
    while pending.any():
        diode = voltage[pending] + current[pending] * series
        mismatch = (
            photocurrent - saturation * np.expm1(diode / thermal) - diode / shunt - current[pending]
        )
        slope = -saturation * series / thermal * np.exp(diode / thermal) - series / shunt - 1
        current[pending] -= mismatch / slope
        pending[pending] = np.abs(mismatch) > 1e-12
    return np.trapezoid(current * voltage, voltage) / 100


@case(sample(5, 3), sample(6, 3, 2), sample(7, 3, 3) * 0.5, sample(8, 7, 2), wrt=(0, 1, 2))
def gaussian_mixture_with_packed_factors(logits, means, packed, data):
    n, dim = data.shape
    scores = np.empty((n, len(logits)))
    for k, (mean, row) in enumerate(zip(means, packed)):
        factor = np.diag(np.exp(row[:dim]))
        factor[np.tril_indices(dim, -1)] = row[dim:]
        whitened = (data - mean) @ factor.T
        scores[:, k] = logits[k] + row[:dim].sum() - 0.5 * np.einsum("nd,nd->n", whitened, whitened)
    prior = 0.05 * np.sum(packed**2)
    return (
        prior
        - np.sum(logsumexp(scores, axis=1))
        + n * (logsumexp(logits) + dim / 2 * math.log(2 * math.pi))
    )


@case(
    np.array([[0.0, 0.0], [1.1, 0.1], [2.0, -0.1], [0.5, 0.9], [1.6, 1.0]]),
    sample(9, 7, low=1.0, high=2.0),
    wrt=(0, 1),
)
def truss_compliance_by_finite_elements(nodes, areas):
    bars = [(0, 1), (1, 2), (0, 3), (1, 3), (1, 4), (2, 4), (3, 4)]
    stiffness = np.zeros((nodes.size, nodes.size))
    mass = 0.0
    for (i, j), area in zip(bars, areas):
        axis = nodes[j] - nodes[i]
        length = np.hypot(*axis)
        direction = np.concatenate((-axis, axis)) / length
        dofs = [2 * i, 2 * i + 1, 2 * j, 2 * j + 1]
        stiffness[np.ix_(dofs, dofs)] += area / length * np.outer(direction, direction)
        mass += area * length
    load = np.zeros(nodes.size)
    load[[3, 8]] = -1.0, 0.4
    free = np.setdiff1d(np.arange(nodes.size), [0, 1, 5])
    displacement = np.zeros_like(load)
    displacement[free] = np.linalg.solve(stiffness[free][:, free], load[free])
    return load @ displacement + 0.1 * mass


@case(sample(10, 5, 6, low=0.9, high=1.3), sample(11, 4), wrt=(0, 1))
def acoustic_waveform_misfit(velocity, wavelet):
    nz, nx = velocity.shape
    previous, current = np.zeros((nz + 2, nx + 2)), np.zeros((nz + 2, nx + 2))
    courant = (0.45 * velocity) ** 2
    traces = np.empty((10, 3))
    for it in range(traces.shape[0]):
        inner = current[1:-1, 1:-1]
        laplacian = (
            current[2:, 1:-1]
            + current[:-2, 1:-1]
            + current[1:-1, 2:]
            + current[1:-1, :-2]
            - 4 * inner
        )
        previous[1:-1, 1:-1] = 2 * inner - previous[1:-1, 1:-1] + courant * laplacian
        if it < len(wavelet):
            previous[3, 2] += wavelet[it]
        previous[0, :] = previous[1, :]
        previous, current = current, previous
        traces[it] = current[1, 2::2][:3]
    return 0.5 * np.sum((traces - 0.05) ** 2)


@case(np.array([0.9, 1.6, 0.3]), np.array([[0.8, 0.2], [0.3, 0.7]]), wrt=(0, 1))
def savings_problem_by_value_iteration(params, transition):
    beta, risk_aversion, share = params
    capital = np.linspace(0.1, 0.5, 5)
    output = np.array([0.9, 1.15])[:, None] * capital**share
    consumption = output[:, :, None] - capital
    reward = np.full(consumption.shape, -np.inf)
    feasible = consumption > 0
    reward[feasible] = (consumption[feasible] ** (1 - risk_aversion) - 1) / (1 - risk_aversion)
    value = np.zeros((2, capital.size))
    for _ in range(12):
        continuation = transition @ value
        value = (reward + beta * continuation[:, np.newaxis, :]).max(axis=2)
    return value[0] @ capital + value[1, 0]


@case(
    np.array([[0.1, 0.2], [1.25, 0.1], [2.5, 0.6], [0.4, 1.45], [1.7, 1.6]]),
    0.9,
    3.4,
    wrt=(0, 1, 2),
)
def periodic_molecular_dynamics(positions, epsilon, box):
    def forces(x):
        separation = x[:, None, :] - x[None, :, :]
        separation -= box * np.round(separation / box)
        r2 = (separation**2).sum(-1)
        np.fill_diagonal(r2, np.inf)
        inverse6 = r2**-3
        return np.sum(
            (24 * epsilon * (2 * inverse6**2 - inverse6) / r2)[..., None] * separation, axis=1
        )

    dt = 0.02
    x, v = positions.copy(), np.zeros_like(positions)
    f = forces(x)
    for _ in range(5):
        v += 0.5 * dt * f
        x += dt * v
        x %= box
        f = forces(x)
        v += 0.5 * dt * f
    return 0.5 * np.sum(v**2) + x[0, 0] * x[-1, 1]


@case(
    np.array([1.6, 0.35, 0.12, 1.8]), np.array([0.0, 1.2, 2.3, 0.1, 0.0, 0.0, 1.7, 0.4]), wrt=(0, 1)
)
def rainfall_runoff_buckets(params, rain):
    capacity, fast_rate, slow_rate, shape = params
    soil, fast, slow = 0.6, 0, 0.3
    flow = []
    for depth in rain:
        wetness = min(soil / capacity, 1.0)
        recharge = depth * wetness**shape
        soil += depth - recharge - 0.25 * wetness
        if soil > capacity:
            recharge += soil - capacity
            soil = capacity
        percolation = min(0.2, fast + recharge)
        fast += recharge - percolation
        slow += percolation
        flow.append(fast_rate * fast + slow_rate * slow)
        fast *= 1 - fast_rate
        slow *= 1 - slow_rate
    gauge = np.array([0.05, 0.1, 0.6, 0.5, 0.3, 0.2, 0.5, 0.5])
    return 1 - np.sum((np.array(flow) - gauge) ** 2) / np.sum((gauge - gauge.mean()) ** 2)


def soft_minimum(a, b, c, gamma):
    smallest = min(a, b, c)
    return smallest - gamma * math.log(sum(math.exp((smallest - v) / gamma) for v in (a, b, c)))


def soft_alignment(x, y, gamma):
    cost = ((x[:, None] - y[None]) ** 2).sum(axis=2)
    table = np.full((len(x) + 1, len(y) + 1), np.inf)
    table[0, 0] = 0.0
    for i, j in np.ndindex(cost.shape):
        table[i + 1, j + 1] = cost[i, j] + soft_minimum(
            table[i, j + 1], table[i, j], table[i + 1, j], gamma
        )
    return table[-1, -1]


@case(sample(12, 4, 2), [sample(13, 5, 2), sample(14, 3, 2)], 0.5, wrt=(0, 1, 2))
def soft_warping_barycentre_of_ragged_series(centre, series, gamma):
    return sum(soft_alignment(centre, s, gamma) / len(s) for s in series) - 0.1 * soft_alignment(
        centre, centre, gamma
    )


@case(np.array([0.02, 0.031, 0.036, 0.043]), np.array([1.0, 2.0, 3.0, 5.0]))
def bond_priced_on_a_bootstrapped_curve(par_rates, maturities):
    times, log_discounts = [0.0], [0.0]

    def discount(t):
        return np.exp(np.interp(t, times, log_discounts))

    for rate, maturity in zip(par_rates, maturities):
        coupons = np.arange(0.5, maturity + 0.25, 0.5)
        times.append(maturity)
        log_discounts.append(-rate * maturity)
        for _ in range(12):
            annuity = 0.5 * discount(coupons[:-1]).sum()
            log_discounts[-1] = np.log((1 - rate * annuity) / (1 + 0.5 * rate))
    payments = np.array([0.75, 1.75, 2.75, 3.75])
    return 0.05 * discount(payments).sum() + discount(payments[-1])


@case(sample(15, 3, 3), sample(16, 3, 4), np.array([0, 3, 1, 1, 2, 0, 3]), wrt=(0, 1))
def hidden_markov_forward_pass(transition_logits, emission_logits, symbols):
    def normalise(logits):
        p = np.exp(logits - logits.max(axis=-1, keepdims=True))
        p /= p.sum(axis=-1, keepdims=True)
        return p

    transition, emission = map(normalise, (transition_logits, emission_logits))
    n = transition.shape[0]
    balance = np.vstack([(transition.T - np.eye(n))[:-1], np.ones(n)])
    belief = np.linalg.solve(balance, np.eye(n)[-1])
    scales = np.empty(len(symbols))
    for t, symbol in enumerate(symbols):
        belief = belief.dot(transition) * emission[:, symbol]
        scales[t] = belief.sum()
        belief /= scales[t]
    return -np.log(scales).sum()
