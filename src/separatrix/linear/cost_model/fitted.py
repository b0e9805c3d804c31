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


STEP_TIMES = StepTimes(40_000.0, 0.35, 0.1, 1.8, 0.2, 3.0, 2.0, 10.0, 30.0, 1 / 60, 8.0, 2.0, 0.3)
STEP_COUNTS = {
    ('Newton', 'logistic'):
        StepCounts(1.953, 0.068, 0.078, 0.07, 0.052, -0.959, 0.212, 0.102, -0.06, -1.204),
    ('Newton', 'softmax'):
        StepCounts(1.571, 0.097, 0.078, 0.11, 0.187, -0.918, 0.407, -0.052, -0.05, -0.489),
    ('Newton', 'squared hinge'):
        StepCounts(1.08, 0.297, 0.025, -0.014, 0.143, -0.141, 0.463, -0.007, -0.104, -1.323),
    ('conjugate gradients', 'logistic'):
        StepCounts(3.142, -0.093, 0.21, 0.029, -0.071, -1.079, 0.087, -0.102, 0.047, -0.0),
    ('conjugate gradients', 'squared hinge'):
        StepCounts(2.874, 0.435, 0.188, -0.05, 0.033, -0.665, -0.223, 0.082, -0.207, -0.0),
    ('dual coordinate descent', 'hinge'):
        StepCounts(2.211, 0.206, -0.148, 0.237, -0.281, -0.059, 0.29, -0.033, 0.196, -0.35),
    ('dual coordinate descent', 'logistic'):
        StepCounts(1.433, 0.123, -0.04, 0.281, -0.187, -0.123, 0.12, -0.079, 0.203, -0.492),
    ('dual coordinate descent', 'softmax'):
        StepCounts(1.409, 0.29, -0.027, 0.315, -0.149, -0.19, -0.072, 0.177, 0.059, -0.183),
    ('dual coordinate descent', 'squared hinge'):
        StepCounts(1.928, 0.071, -0.045, 0.229, -0.304, -0.096, 0.23, 0.165, 0.121, -0.829),
    ('interior point', 'hinge'):
        StepCounts(1.216, -0.217, 0.267, -0.052, -0.082, -0.0, -0.141, 0.071, -0.018, -0.156),
    ('interior point', 'squared hinge'):
        StepCounts(1.857, -0.009, 0.079, 0.041, -0.11, 0.0, -0.173, 0.076, -0.028, -0.534),
    ('row space', 'hinge'):
        StepCounts(2.127, 0.623, -0.643, 0.402, 0.083, -0.0, 0.469, 0.008, 0.245, 0.442),
    ('row space', 'logistic'):
        StepCounts(4.538, 0.649, -0.528, 0.451, -0.193, -0.254, -0.239, -0.554, 0.09, 0.0),
    ('row space', 'softmax'):
        StepCounts(2.239, 0.775, -0.571, 0.304, 0.134, -0.0, 0.076, -0.122, -0.161, -1.061),
    ('row space', 'squared hinge'):
        StepCounts(3.27, 0.48, -0.315, 0.109, 0.207, -0.259, -0.195, 0.014, 0.056, -0.386),
    ('smoothed hinge', 'hinge'):
        StepCounts(1.21, -0.129, 0.546, -0.265, -0.174, -0.0, -1.737, 0.527, -0.137, -0.249),
}  # fmt: skip
