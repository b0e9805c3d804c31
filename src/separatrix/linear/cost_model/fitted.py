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
        StepCounts(1.957, -0.016, 0.109, -0.002, -0.021, -0.297, -0.046, 0.099, -0.033,
                   -2.146, 0.002, 0.168, -0.058),
    ('Newton', 'softmax'):
        StepCounts(3.696, 0.052, 0.082, 0.045, 0.172, -1.42, 0.245, -0.069, -0.027,
                   -1.313, 0.034, 0.165, -0.092),
    ('Newton', 'squared hinge'):
        StepCounts(1.93, 0.075, 0.119, -0.051, 0.073, -0.359, 0.152, -0.002, -0.064,
                   -2.021, 0.015, 0.224, 0.017),
    ('conjugate gradients', 'logistic'):
        StepCounts(2.893, 0.009, 0.193, 0.008, -0.129, -0.389, 0.083, 0.037, -0.045,
                   -0.0, -0.005, 0.009, -0.316),
    ('conjugate gradients', 'squared hinge'):
        StepCounts(1.879, 0.216, 0.218, -0.071, 0.023, 0.061, -0.182, -0.019, -0.174,
                   0.0, -0.019, 0.216, -0.118),
    ('dual coordinate descent', 'hinge'):
        StepCounts(2.392, 0.11, -0.002, 0.061, -0.173, -0.187, 0.123, -0.078, 0.201,
                   -0.592, -0.03, -0.019, -0.005),
    ('dual coordinate descent', 'logistic'):
        StepCounts(0.813, 0.103, 0.025, 0.069, -0.033, 0.269, 0.162, -0.07, 0.133,
                   -0.495, -0.013, -0.081, -0.019),
    ('dual coordinate descent', 'softmax'):
        StepCounts(2.912, 0.043, -0.007, 0.125, 0.002, -0.133, 0.321, -0.209, 0.297,
                   -1.011, -0.005, -0.105, -0.154),
    ('dual coordinate descent', 'squared hinge'):
        StepCounts(2.735, 0.017, 0.027, 0.08, -0.139, -0.566, 0.094, 0.103, 0.116,
                   -0.737, -0.043, 0.026, 0.031),
    ('interior point', 'hinge'):
        StepCounts(0.865, -0.116, 0.14, -0.041, 0.036, -0.0, -0.092, 0.065, -0.009,
                   0.007, 0.01, -0.027, 0.088),
    ('interior point', 'squared hinge'):
        StepCounts(1.674, 0.039, 0.003, -0.006, 0.035, 0.0, 0.039, -0.012, -0.011,
                   -0.116, 0.011, -0.06, -0.007),
    ('row space', 'hinge'):
        StepCounts(2.801, 0.303, -0.177, -0.227, -0.367, 0.076, -0.156, 0.157, -0.13,
                   -0.961, -0.024, 0.182, 0.165),
    ('row space', 'logistic'):
        StepCounts(4.271, 0.738, -0.707, 0.536, -0.107, -0.502, 0.081, -0.47, 0.135,
                   -1.86, 0.043, 0.402, 0.036),
    ('row space', 'softmax'):
        StepCounts(3.542, 0.378, -0.331, 0.106, 0.168, 0.0, 0.379, -0.728, 0.034, -1.54,
                   -0.027, -0.035, -0.205),
    ('row space', 'squared hinge'):
        StepCounts(9.101, 0.983, -0.692, 0.272, 0.035, -0.686, 0.068, -0.167, -0.706,
                   -1.263, -0.005, -0.176, -0.515),
    ('smoothed hinge', 'hinge'):
        StepCounts(0.931, -0.364, 0.52, -0.266, -0.071, 0.0, -0.58, 0.153, -0.056,
                   -0.349, 0.005, 0.058, -0.028),
}  # fmt: skip
