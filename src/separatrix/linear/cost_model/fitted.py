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


STEP_TIMES = StepTimes(40_000.0, 0.35, 0.1, 1.8, 0.2, 3.0, 2.0, 10.0, 30.0, 1 / 60, 8.0, 2.0, 0.3)
STEP_COUNTS = {
    ('Newton', 'logistic'):
        StepCounts(1.736, 0.004, 0.056, 0.06, -0.012, -0.368, 0.155, 0.056, -0.022,
                   -2.22, 0.001, 0.152, -0.035),
    ('Newton', 'softmax'):
        StepCounts(3.649, 0.025, 0.092, 0.046, 0.172, -1.504, 0.328, -0.096, -0.021,
                   -1.5, 0.029, 0.192, -0.068),
    ('Newton', 'squared hinge'):
        StepCounts(2.116, 0.039, 0.161, -0.077, 0.068, -0.358, 0.126, -0.018, -0.067,
                   -2.451, 0.017, 0.289, -0.013),
    ('conjugate gradients', 'logistic'):
        StepCounts(2.897, 0.038, 0.183, 0.07, -0.112, -0.584, 0.031, 0.054, -0.079, -0.0,
                   -0.029, 0.038, -0.306),
    ('conjugate gradients', 'squared hinge'):
        StepCounts(2.606, 0.338, 0.241, -0.059, 0.029, -0.574, -0.583, 0.159, -0.313,
                   0.0, 0.046, 0.338, -0.086),
    ('dual coordinate descent', 'hinge'):
        StepCounts(2.393, -0.007, 0.077, 0.043, -0.183, -0.274, 0.255, -0.139, 0.236,
                   -0.857, -0.023, -0.019, -0.043),
    ('dual coordinate descent', 'logistic'):
        StepCounts(1.038, 0.138, 0.005, 0.104, -0.051, 0.121, 0.134, -0.056, 0.132,
                   -0.464, -0.027, -0.087, -0.01),
    ('dual coordinate descent', 'softmax'):
        StepCounts(2.832, 0.153, -0.031, 0.147, 0.048, -0.598, 0.147, 0.072, 0.136,
                   -0.65, -0.022, -0.115, -0.002),
    ('dual coordinate descent', 'squared hinge'):
        StepCounts(2.514, 0.001, 0.057, 0.04, -0.082, -0.372, 0.247, 0.015, 0.088,
                   -1.005, -0.061, 0.016, -0.004),
    ('interior point', 'hinge'):
        StepCounts(1.066, -0.194, 0.216, -0.083, -0.003, -0.0, -0.118, 0.053, -0.008,
                   -0.244, 0.011, 0.043, 0.042),
    ('interior point', 'squared hinge'):
        StepCounts(1.731, 0.032, 0.011, -0.013, 0.029, 0.0, 0.017, -0.006, -0.012,
                   -0.272, 0.012, 0.015, -0.014),
    ('row space', 'hinge'):
        StepCounts(2.702, 0.301, -0.201, -0.258, -0.34, 0.146, 0.012, -0.055, -0.108,
                   -0.933, -0.023, 0.219, 0.156),
    ('row space', 'logistic'):
        StepCounts(3.973, 0.85, -0.817, 0.492, -0.064, -0.217, 0.119, -0.348, 0.066,
                   -1.339, 0.049, 0.116, 0.066),
    ('row space', 'softmax'):
        StepCounts(3.328, 0.347, -0.265, -0.091, 0.221, 0.0, 0.164, -0.504, -0.005,
                   -2.37, -0.012, 0.133, -0.105),
    ('row space', 'squared hinge'):
        StepCounts(9.639, 0.877, -0.577, 0.255, -0.065, -0.431, -0.126, -0.403, -0.791,
                   -0.123, 0.044, -0.423, -0.64),
    ('smoothed hinge', 'hinge'):
        StepCounts(1.43, -0.276, 0.439, -0.189, -0.1, -0.0, -0.583, 0.157, -0.058,
                   -0.331, 0.003, 0.034, -0.089),
}  # fmt: skip
