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


STEP_TIMES = StepTimes(40_000.0, 0.35, 0.1, 1.8, 0.2, 3.0, 2.0, 10.0, 30.0, 1 / 60, 8.0, 2.0, 0.3)
STEP_COUNTS = {
    ('Newton', 'logistic'):
        StepCounts(1.771, -0.136, 0.343, -0.015, -0.057, -0.589, -0.125, 0.054, -0.072),
    ('Newton', 'softmax'):
        StepCounts(0.553, 0.043, 0.131, 0.07, 0.146, -0.184, 0.312, -0.046, -0.047),
    ('Newton', 'squared hinge'):
        StepCounts(2.21, 0.101, 0.276, -0.176, 0.069, -0.464, 0.025, 0.009, -0.118),
    ('conjugate gradients', 'logistic'):
        StepCounts(1.434, -0.119, 0.252, 0.023, -0.081, -0.151, -0.02, -0.084, 0.044),
    ('conjugate gradients', 'squared hinge'):
        StepCounts(2.053, 0.36, 0.251, -0.096, 0.02, -0.163, -0.279, 0.085, -0.198),
    ('dual coordinate descent', 'hinge'):
        StepCounts(2.151, 0.225, -0.125, 0.241, -0.228, -0.133, 0.204, -0.022, 0.185),
    ('dual coordinate descent', 'logistic'):
        StepCounts(1.021, 0.189, -0.072, 0.272, -0.092, -0.042, 0.144, -0.072, 0.189),
    ('dual coordinate descent', 'softmax'):
        StepCounts(2.125, 0.136, 0.108, 0.203, -0.105, -0.268, -0.212, 0.183, 0.073),
    ('dual coordinate descent', 'squared hinge'):
        StepCounts(1.869, 0.002, -0.001, 0.199, -0.2, -0.21, 0.197, 0.005, 0.214),
    ('interior point', 'hinge'):
        StepCounts(1.334, 0.002, 0.064, 0.002, 0.009, 0.088, -0.131, 0.089, -0.022),
    ('interior point', 'squared hinge'):
        StepCounts(1.772, 0.071, 0.01, -0.004, -0.01, 0.061, -0.134, 0.066, -0.028),
    ('row space', 'hinge'):
        StepCounts(4.697, 0.15, -0.216, 0.298, -0.296, -0.512, 0.198, -0.19, 0.032),
    ('row space', 'logistic'):
        StepCounts(4.34, 0.172, 0.004, 0.145, -0.069, -0.402, -0.557, -0.18, 0.052),
    ('row space', 'softmax'):
        StepCounts(3.28, 0.152, 0.034, 0.041, 0.071, -0.432, -0.15, 0.043, -0.189),
    ('row space', 'squared hinge'):
        StepCounts(4.119, 0.16, -0.064, 0.309, -0.048, -0.448, -0.597, -0.104, 0.269),
    ('smoothed hinge', 'hinge'):
        StepCounts(1.728, -0.206, 0.547, -0.229, -0.203, -0.138, -1.408, 0.415, -0.114),
}  # fmt: skip
