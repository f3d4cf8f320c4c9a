"""Published packages, at the versions that the extra `test-packages` pins, called unchanged."""

import colour
import modern_robotics
import numpy as np
import pytest
import tmm
from filterpy.kalman import KalmanFilter
from fluids import ATMOSPHERE_1976, friction_factor
from sgp4.model import WGS72, Satrec
from support.checker import assert_close, sample

import s2sgrad as sg


def pipe_in_thin_air(p):
    air = ATMOSPHERE_1976(1e4 * p[0])
    return friction_factor(Re=air.rho * 30 * p[1] / air.mu, eD=1e-4 * p[2])


def coating(p):
    thicknesses = [np.inf, 100 * p[0], 140 * p[1], np.inf]
    return tmm.coh_tmm("p", [1.0, 1.4 + 0.02j, 2 * p[2], 1.5], thicknesses, 0.4, 520.0)["R"]


def colour_shift(p):
    lab = colour.XYZ_to_Lab(colour.sRGB_to_XYZ(p / 2))
    return colour.delta_E(lab, np.array([55.0, 12.0, -20.0]))


def tracking_error(p):
    kalman, total = KalmanFilter(dim_x=2, dim_z=1), 0.0
    kalman.F, kalman.H = np.array([[1.0, p[0]], [0.0, 1.0]]), np.array([[1.0, 0.0]])
    kalman.Q, kalman.R = p[1] * np.eye(2), p[2] * np.eye(1)
    for measurement in MEASUREMENTS:
        kalman.predict()
        kalman.update(measurement)
        total += kalman.log_likelihood
    return total


def reach(p):
    screws = np.array([[0, 0, 1, 0, 0, 0], [0, 1, 0, -0.3, 0, 0], [1, 0, 0, 0, 0.3, 0.4]]).T
    return modern_robotics.FKinSpace(np.eye(4), screws, p)[:3, 3].sum()


def altitude(p):
    satellite = Satrec()
    satellite.sgp4init(WGS72, "i", 1, 2e4, 1e-4, 0.0, 0.0, p[0] / 10, p[1], p[2], 0.3, 0.05, 2.0)
    return satellite.sgp4_tsince(100.0)[1][2]


MEASUREMENTS = sample(30)


@pytest.mark.parametrize(
    "function", [pipe_in_thin_air, coating, colour_shift, tracking_error, reach, altitude]
)
def test_a_package_has_its_value_and_its_gradient(function):
    point = np.array([0.9, 1.1, 0.7])
    value, gradient = sg.value_and_grad(function)(point)
    steps = 1e-6 * np.eye(3)
    assert_close(value, function(point), 1e-10)
    assert_close(
        gradient, [(function(point + h) - function(point - h)) / 2e-6 for h in steps], 1e-6
    )
