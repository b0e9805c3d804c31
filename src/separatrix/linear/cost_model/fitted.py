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
    coupling: float
    likeness: float
    tallness: float
    size: float
    mild_leverage: float
    tall_and_mild: float
    tall_by_leverage: float
    sparse: float
    rare_by_leverage: float
    sparse_by_leverage: float
    row_length: float
    wideness: float
    intercept: float
    wide_and_mild: float


STEP_TIMES = StepTimes(40_000.0, 0.35, 0.1, 1.8, 0.2, 3.0, 2.0, 10.0, 30.0, 1 / 60, 8.0, 2.0, 0.3)
STEP_COUNTS = {
    ('Newton', 'logistic'):
        StepCounts(2.145, 0.01, 0.088, 0.014, -0.044, -0.276, -0.192, 0.139, -0.034,
                   -2.042, 0.004, 0.157, -0.063, -0.2, 0.027, 0.125),
    ('Newton', 'softmax'):
        StepCounts(3.662, 0.047, 0.083, 0.041, 0.189, -1.472, 0.374, -0.113, -0.026,
                   -1.292, 0.034, 0.162, -0.073, 0.035, -0.003, -0.084),
    ('Newton', 'squared hinge'):
        StepCounts(2.293, 0.092, 0.104, -0.074, 0.104, -0.33, 0.142, -0.024, -0.063,
                   -1.993, 0.014, 0.204, 0.016, -0.145, -0.196, 0.068),
    ('conjugate gradients', 'logistic'):
        StepCounts(3.189, 0.001, 0.248, -0.022, -0.135, -0.432, -0.014, -0.006, -0.052,
                   -0.0, -0.008, 0.001, -0.256, -0.12, -0.22, -0.001),
    ('conjugate gradients', 'squared hinge'):
        StepCounts(2.187, 0.319, 0.258, -0.118, 0.002, -0.037, -0.71, 0.193, -0.285, 0.0,
                   0.014, 0.319, -0.032, -0.114, -0.246, 0.097),
    ('dual coordinate descent', 'hinge'):
        StepCounts(1.705, 0.13, 0.026, 0.051, -0.186, -0.169, 0.268, -0.065, 0.15, -0.48,
                   -0.038, -0.03, 0.033, 0.043, 0.466, -0.117),
    ('dual coordinate descent', 'logistic'):
        StepCounts(0.74, 0.092, 0.06, 0.027, -0.04, 0.33, 0.195, -0.115, 0.108, -0.447,
                   -0.01, -0.069, -0.012, -0.115, 0.125, -0.045),
    ('dual coordinate descent', 'softmax'):
        StepCounts(2.224, 0.118, -0.051, 0.106, -0.067, -0.069, 0.283, -0.144, 0.237,
                   -0.556, -0.004, -0.088, -0.04, -0.275, 0.447, 0.01),
    ('dual coordinate descent', 'squared hinge'):
        StepCounts(2.617, 0.033, 0.024, 0.051, -0.154, -0.56, 0.259, 0.1, 0.035, -0.535,
                   -0.044, 0.011, 0.063, -0.201, 0.241, -0.042),
    ('interior point', 'hinge'):
        StepCounts(0.651, -0.003, 0.024, 0.02, 0.097, -0.0, 0.098, 0.011, -0.008, 0.082,
                   0.013, -0.037, 0.171, -0.322, -0.036, -0.191),
    ('interior point', 'squared hinge'):
        StepCounts(1.41, 0.031, 0.007, -0.006, 0.047, -0.0, 0.13, -0.051, -0.01, -0.122,
                   0.011, -0.066, 0.007, -0.37, 0.226, -0.004),
    ('row space', 'hinge'):
        StepCounts(2.449, 0.159, -0.149, 0.142, -0.613, -0.101, 0.119, 0.147, 0.172,
                   -0.403, 0.002, 0.028, -0.132, 0.084, 0.226, -0.003),
    ('row space', 'logistic'):
        StepCounts(2.306, 0.187, -0.188, 0.121, -0.301, -0.402, -0.138, 0.004, 0.187,
                   -0.146, 0.004, 0.071, -0.063, 0.094, 0.149, 0.112),
    ('row space', 'softmax'):
        StepCounts(4.714, 0.126, -0.067, 0.071, -0.843, -0.0, -0.332, 0.159, 0.211,
                   -3.032, 0.006, -0.007, -0.777, 0.624, 0.41, 0.152),
    ('row space', 'squared hinge'):
        StepCounts(3.104, -0.014, 0.012, 0.053, -0.344, -0.437, -0.173, -0.265, 0.16,
                   -0.055, -0.003, -0.035, -0.217, 0.195, 0.181, 0.091),
    ('smoothed hinge', 'hinge'):
        StepCounts(0.35, -0.132, 0.28, -0.122, 0.029, 0.0, -0.149, 0.053, -0.053, -0.145,
                   0.004, 0.074, 0.103, -0.049, 0.154, -0.226),
}  # fmt: skip
