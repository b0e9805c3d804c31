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
        StepCounts(1.998, -0.277, 0.148, 0.321, 0.026, -0.118, -0.666, -0.12, 0.061, -0.061),
    ('Newton', 'softmax'):
        StepCounts(0.165, -0.101, 0.105, 0.233, 0.023, 0.197, -0.147, 0.126, -0.085, -0.059),
    ('Newton', 'squared hinge'):
        StepCounts(1.937, 0.022, 0.022, 0.331, -0.226, -0.003, -0.418, -0.089, 0.118, -0.117),
    ('conjugate gradients', 'logistic'):
        StepCounts(1.982, -0.42, 0.29, 0.261, 0.037, -0.096, -0.31, -0.092, 0.088, -0.085),
    ('conjugate gradients', 'squared hinge'):
        StepCounts(2.145, 0.116, 0.116, 0.245, -0.063, -0.141, -0.201, -0.145, 0.087, -0.145),
    ('dual coordinate descent', 'hinge'):
        StepCounts(3.086, 0.249, 0.297, -0.421, 0.448, -0.388, 0.01, -0.088, 0.213, 0.109),
    ('dual coordinate descent', 'logistic'):
        StepCounts(1.888, -0.076, 0.285, 0.011, 0.178, -0.199, -0.203, -0.231, 0.426, -0.046),
    ('dual coordinate descent', 'softmax'):
        StepCounts(1.697, 0.104, -0.226, 0.271, 0.099, -0.052, -0.23, -0.227, -0.029, 0.256),
    ('dual coordinate descent', 'squared hinge'):
        StepCounts(2.275, -0.332, 0.305, 0.072, 0.159, -0.339, -0.32, -0.015, 0.198, 0.107),
    ('interior point', 'hinge'):
        StepCounts(2.247, 0.016, 0.016, -0.108, -0.137, 0.256, 0.211, 0.064, 0.04, 0.022),
    ('interior point', 'squared hinge'):
        StepCounts(1.721, 0.136, 0.136, -0.128, 0.129, -0.037, 0.081, -0.349, 0.179, -0.049),
    ('row space', 'hinge'):
        StepCounts(4.823, 0.188, -0.172, -0.078, 0.322, -0.055, -0.545, -0.131, -0.168, 0.089),
    ('row space', 'logistic'):
        StepCounts(3.976, 0.069, 0.069, -0.038, -0.027, -0.041, -0.025, -0.241, -0.133, -0.26),
    ('row space', 'softmax'):
        StepCounts(5.899, 0.043, 0.043, -0.024, 0.042, 0.011, -0.764, 0.0, 0.032, -0.312),
    ('row space', 'squared hinge'):
        StepCounts(3.945, -0.041, 0.207, -0.202, -0.103, -0.151, -0.037, 0.13, -0.007, 0.219),
    ('smoothed hinge', 'hinge'):
        StepCounts(1.586, -0.861, 0.447, 0.523, -0.351, -0.021, -0.103, -0.604, 0.165, -0.038),
}  # fmt: skip
