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


STEP_TIMES = StepTimes(40_000.0, 0.35, 0.1, 1.8, 0.2, 3.0, 2.0, 10.0, 30.0, 1 / 60, 8.0, 2.0, 0.3)
STEP_COUNTS = {
    ('dual coordinate descent', 'hinge'):
        StepCounts(2.047, 0.108, 0.068, 0.048, -0.079, -0.439, 0.463, -0.201, 0.273,
                   -0.204, -0.097, -0.089, 0.096, -0.072, 0.455, -0.016, 0.052, -0.135),
    ('interior point', 'hinge'):
        StepCounts(-0.285, 0.055, 0.765, -0.349, -0.004, -0.0, -0.084, 0.121, -0.042,
                   -0.266, 0.012, -0.057, 0.072, 0.26, -0.09, 0.082, -0.708, -0.176),
    ('row space', 'hinge'):
        StepCounts(3.208, 0.253, 0.078, -0.175, -0.168, -0.45, 0.115, 0.283, 0.385,
                   -0.118, 0.004, 0.496, -0.079, 0.127, -0.111, -0.008, -0.295, -0.074),
    ('smoothed hinge', 'hinge'):
        StepCounts(1.221, -0.198, 0.788, -0.641, -0.103, -0.0, -0.155, -0.212, -0.038,
                   -0.022, 0.001, 0.055, -0.303, 0.442, -0.081, -0.499, -0.45, 0.335),
    ('Newton', 'logistic'):
        StepCounts(1.254, 0.394, -0.402, 0.283, 0.153, -0.4, -0.253, 0.097, -0.022,
                   -0.937, -0.006, 0.155, 0.073, -0.16, 0.067, 0.259, 0.073, 0.229),
    ('dual coordinate descent', 'logistic'):
        StepCounts(1.319, 0.276, -0.13, 0.139, -0.092, 0.238, 0.084, -0.052, 0.262,
                   -0.713, -0.0, -0.107, -0.111, 0.074, 0.368, -0.041, -0.048, 0.098),
    ('quasi-Newton', 'logistic'):
        StepCounts(1.103, -0.029, 0.547, -0.12, -0.346, 0.336, 0.157, 0.047, -0.043,
                   -1.979, -0.009, 0.077, -0.197, 0.013, -0.379, 0.022, -0.381, 0.062),
    ('row space', 'logistic'):
        StepCounts(4.948, 0.154, 0.277, -0.453, 0.056, 0.339, -0.346, 0.187, -0.729,
                   0.164, 0.016, 0.647, -0.635, 0.347, -0.466, -0.194, -0.312, 0.339),
    ('Newton', 'softmax'):
        StepCounts(-0.239, 0.022, 0.241, 0.104, 0.011, -0.023, 0.095, -0.014, -0.072,
                   -1.829, 0.026, 0.142, -0.023, 0.352, -0.201, -0.079, -0.018, 0.047),
    ('dual coordinate descent', 'softmax'):
        StepCounts(3.177, 0.36, -0.154, 0.161, 0.242, -0.07, 0.384, -0.111, 0.165,
                   -1.248, 0.013, -0.179, -0.191, -0.046, 0.58, -0.083, 0.001, 0.009),
    ('row space', 'softmax'):
        StepCounts(5.823, -0.171, 0.47, -0.118, -0.077, -0.0, -0.149, -0.243, -0.111,
                   0.034, 0.009, -0.251, -0.991, 0.772, -0.131, 0.137, -0.16, -0.161),
    ('Newton', 'squared hinge'):
        StepCounts(3.319, 0.494, -0.4, 0.414, 0.021, -0.506, -0.368, 0.208, -0.205,
                   -0.76, 0.025, 0.099, -0.081, -0.009, 0.14, 0.239, 0.466, -0.049),
    ('dual coordinate descent', 'squared hinge'):
        StepCounts(2.548, 0.141, -0.041, 0.102, -0.018, -0.149, -0.047, -0.206, 0.247,
                   -1.098, -0.054, 0.091, -0.005, -0.089, -0.303, 0.084, -0.045, 0.083),
    ('interior point', 'squared hinge'):
        StepCounts(2.999, -0.18, 0.97, -0.274, -0.652, -0.0, 0.272, -0.09, -0.002, 0.704,
                   0.013, -0.287, -0.419, 0.316, 0.082, -0.093, -0.817, -0.214),
    ('quasi-Newton', 'squared hinge'):
        StepCounts(1.099, 0.936, 0.733, 0.022, -0.472, -0.747, -0.899, 0.444, -0.41,
                   -1.31, 0.035, -0.045, -0.179, 0.183, -0.227, 0.416, -0.56, 0.075),
    ('row space', 'squared hinge'):
        StepCounts(3.358, 0.242, 0.419, -0.693, 0.06, 0.291, -0.379, -0.181, -0.07,
                   1.129, -0.013, 0.016, -0.608, 0.414, -0.177, -0.064, -0.714, 0.529),
}  # fmt: skip
