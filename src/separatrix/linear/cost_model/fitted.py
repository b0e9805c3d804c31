"""The constants of the cost model, as `benchmarks/fit_costs.py` fits them."""

from typing import NamedTuple


class StepTimes(NamedTuple):
    """In nanoseconds, but for the two shares."""

    python: float  # around any step
    dense_entry: float
    dense_entry_a_class: float
    sparse_entry: float
    sparse_entry_a_class: float
    row: float
    row_a_score: float
    weight: float
    visit_a_score: float  # to a row, in dual descent
    factor_cube: float
    factor_square: float
    sweep_in_passes: float
    rough_share: float  # a float32 pass beside a float64 one


class StepCounts(NamedTuple):
    """The weight of each of `Profile.terms` in the logarithm of a method's number of steps."""

    constant: float
    leverage: float
    light_leverage: float
    coupling: float
    likeness: float
    tallness: float
    size: float
    mild_leverage: float
    tall_and_mild: float
    tall_and_light: float


STEP_TIMES = StepTimes(40_000.0, 0.35, 0.1, 1.8, 0.2, 3.0, 2.0, 10.0, 30.0, 1 / 60, 8.0, 2.0, 0.3)
STEP_COUNTS = {
    ('Newton', 'logistic'):
        StepCounts(1.745, -0.932, 0.798, 0.338, -0.01, -0.057, -0.585, -0.104, 0.049, -0.071),
    ('Newton', 'softmax'):
        StepCounts(0.585, 0.137, -0.092, 0.131, 0.059, 0.155, -0.185, 0.302, -0.042, -0.048),
    ('Newton', 'squared hinge'):
        StepCounts(2.213, -0.078, 0.178, 0.275, -0.177, 0.07, -0.463, 0.027, 0.009, -0.117),
    ('conjugate gradients', 'logistic'):
        StepCounts(1.435, -0.747, 0.636, 0.245, 0.03, -0.081, -0.151, -0.003, -0.088, 0.043),
    ('conjugate gradients', 'squared hinge'):
        StepCounts(2.053, -0.062, 0.419, 0.249, -0.098, 0.022, -0.159, -0.275, 0.085, -0.197),
    ('dual coordinate descent', 'hinge'):
        StepCounts(2.165, 0.1, 0.127, -0.127, 0.226, -0.216, -0.125, 0.207, -0.022, 0.187),
    ('dual coordinate descent', 'logistic'):
        StepCounts(1.04, 0.218, -0.026, -0.07, 0.263, -0.085, -0.042, 0.131, -0.062, 0.182),
    ('dual coordinate descent', 'softmax'):
        StepCounts(2.182, 0.425, -0.287, 0.111, 0.185, -0.089, -0.273, -0.229, 0.197, 0.064),
    ('dual coordinate descent', 'squared hinge'):
        StepCounts(1.885, 0.004, -0.014, 0.001, 0.194, -0.198, -0.211, 0.201, -0.006, 0.227),
    ('interior point', 'hinge'):
        StepCounts(1.343, -0.141, 0.156, 0.047, 0.01, 0.015, 0.094, -0.105, 0.083, -0.02),
    ('interior point', 'squared hinge'):
        StepCounts(1.771, 0.036, 0.036, 0.009, -0.003, -0.01, 0.061, -0.135, 0.066, -0.028),
    ('row space', 'hinge'):
        StepCounts(4.729, 0.313, -0.163, -0.207, 0.28, -0.25, -0.513, 0.163, -0.139, 0.006),
    ('row space', 'logistic'):
        StepCounts(4.367, 0.107, 0.107, -0.038, 0.169, -0.066, -0.393, -0.545, -0.174, 0.053),
    ('row space', 'softmax'):
        StepCounts(3.286, 0.09, 0.09, 0.007, 0.059, 0.075, -0.428, -0.142, 0.05, -0.192),
    ('row space', 'squared hinge'):
        StepCounts(4.288, -0.206, 0.521, -0.24, 0.322, 0.004, -0.422, -0.325, -0.078, 0.247),
    ('smoothed hinge', 'hinge'):
        StepCounts(1.734, -0.273, 0.066, 0.545, -0.229, -0.203, -0.138, -1.398, 0.412, -0.113),
}  # fmt: skip
