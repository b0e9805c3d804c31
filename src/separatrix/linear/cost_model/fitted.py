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
    log_leverage: float
    mild_coupling: float
    tall_and_white: float


STEP_TIMES = StepTimes(40_000.0, 0.35, 0.1, 1.8, 0.2, 3.0, 2.0, 10.0, 30.0, 1 / 60, 8.0, 2.0, 0.3)
STEP_COUNTS = {
    ('dual coordinate descent', 'hinge'):
        StepCounts(1.718, 0.202, 0.133, 0.012, -0.105, -0.447, 0.555, -0.182, 0.257,
                   -0.39, -0.095, -0.07, 0.105, 0.014, 0.495, -0.069, -0.111, -0.138,
                   0.516),
    ('interior point', 'hinge'):
        StepCounts(-0.284, 0.101, 0.789, -0.379, -0.014, -0.0, -0.047, 0.121, -0.037,
                   -0.358, 0.014, -0.054, 0.061, 0.264, -0.073, 0.095, -0.792, -0.171,
                   -0.09),
    ('row space', 'hinge'):
        StepCounts(4.134, -0.182, 0.148, -0.24, -0.034, -0.787, -0.009, 0.261, 0.342,
                   0.338, 0.001, 0.434, 0.013, 0.06, -0.25, -0.022, 0.07, -0.113, -0.011),
    ('smoothed hinge', 'hinge'):
        StepCounts(0.957, -0.095, 0.739, -0.576, -0.142, -0.0, -0.135, -0.215, -0.038,
                   -0.155, 0.001, 0.075, -0.332, 0.469, -0.028, -0.511, -0.503, 0.384,
                   0.155),
    ('Newton', 'logistic'):
        StepCounts(1.797, 0.259, -0.378, 0.282, 0.102, -0.431, -0.18, 0.103, -0.019,
                   -0.941, -0.005, 0.145, 0.07, -0.087, -0.03, 0.232, 0.178, 0.147, 0.422),
    ('dual coordinate descent', 'logistic'):
        StepCounts(1.124, 0.278, -0.12, 0.118, -0.084, 0.327, 0.132, -0.088, 0.284,
                   -0.695, -0.004, -0.105, -0.091, 0.016, 0.346, -0.028, -0.071, 0.092,
                   -0.112),
    ('quasi-Newton', 'logistic'):
        StepCounts(0.594, 0.034, 0.548, -0.104, -0.266, 0.24, 0.131, 0.02, -0.05, -1.823,
                   -0.012, 0.069, -0.169, 0.06, -0.319, 0.002, -0.423, 0.104, -0.013),
    ('row space', 'logistic'):
        StepCounts(4.87, 0.165, 0.276, -0.435, 0.048, 0.334, -0.291, 0.134, -0.698,
                   0.144, 0.009, 0.632, -0.645, 0.386, -0.541, -0.205, -0.331, 0.353,
                   -0.018),
    ('Newton', 'softmax'):
        StepCounts(-0.298, 0.007, 0.241, 0.117, 0.039, -0.023, 0.172, -0.059, -0.064,
                   -1.805, 0.026, 0.153, -0.008, 0.338, -0.202, -0.086, -0.022, 0.028,
                   0.195),
    ('dual coordinate descent', 'softmax'):
        StepCounts(3.162, 0.362, -0.155, 0.166, 0.257, -0.067, 0.405, -0.113, 0.164,
                   -1.258, 0.013, -0.175, -0.187, -0.05, 0.581, -0.082, -0.005, 0.0,
                   0.686),
    ('row space', 'softmax'):
        StepCounts(5.811, -0.155, 0.459, -0.126, -0.078, 0.0, -0.153, -0.253, -0.113,
                   0.043, 0.013, -0.245, -0.984, 0.758, -0.128, 0.137, -0.164, -0.152,
                   0.071),
    ('Newton', 'squared hinge'):
        StepCounts(2.71, 0.392, -0.311, 0.372, -0.027, -0.322, -0.299, 0.142, -0.17,
                   -0.665, 0.019, 0.112, -0.029, -0.08, 0.041, 0.245, 0.42, -0.078, 0.704),
    ('dual coordinate descent', 'squared hinge'):
        StepCounts(2.523, 0.173, -0.083, 0.099, 0.027, 0.045, -0.081, -0.072, 0.21,
                   -1.357, -0.051, 0.1, -0.073, -0.104, 0.06, 0.111, -0.02, 0.066, -0.594),
    ('interior point', 'squared hinge'):
        StepCounts(2.707, -0.121, 0.887, -0.223, -0.681, 0.0, 0.277, -0.09, -0.007,
                   0.772, 0.015, -0.318, -0.519, 0.335, 0.115, -0.137, -0.789, -0.071,
                   0.063),
    ('quasi-Newton', 'squared hinge'):
        StepCounts(1.255, 0.785, 0.806, 0.003, -0.471, -0.561, -0.795, 0.37, -0.394,
                   -1.272, 0.032, -0.033, -0.174, 0.169, -0.434, 0.39, -0.509, -0.023,
                   0.148),
    ('row space', 'squared hinge'):
        StepCounts(3.673, 0.265, 0.413, -0.709, -0.025, 0.353, -0.418, -0.271, 0.04,
                   1.133, -0.014, -0.01, -0.628, 0.376, -0.147, -0.03, -0.717, 0.483,
                   0.107),
}  # fmt: skip
