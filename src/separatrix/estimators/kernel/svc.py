"""The support vector classifiers with kernels."""

from typing import Any, Self

from separatrix.compute.threads import team
from separatrix.estimators.kernel.base import KernelClassifier
from separatrix.estimators.kernel.inputs import training_set
from separatrix.estimators.kernel.nu_form import check_nu
from separatrix.estimators.kernel.training import (
    DEFAULT_TOL,
    KERNEL_RULES,
    ONE_FIT_RULES,
    fit_model,
    refuse_unused,
    warn_of_no_calibration,
)
from separatrix.estimators.reporting import control_for, hard_margin_limit, warn_if_stopped
from separatrix.estimators.validation.parameters import (
    BOOLEAN,
    POSITIVE_OR_INFINITE,
    SHARE,
    check_parameters,
)
from separatrix.estimators.validation.rollback import all_or_nothing

_SHARED_RULES = KERNEL_RULES | ONE_FIT_RULES | {"break_ties": BOOLEAN}
_RULES, _NU_RULES = _SHARED_RULES | {"C": POSITIVE_OR_INFINITE}, _SHARED_RULES | {"nu": SHARE}
_TOO_SMALL_A_NU = (
    "at the limit of float64, as the classes overlap too much to leave a margin. Increase nu"
)


class SVC(KernelClassifier):
    """The soft- or hard-margin SVM with a kernel, solved to a proven optimum.

    Minimises ½‖w‖² + Σ c max(0, 1 - y f) in the kernel's feature space, where a row's cost c is
    C × sample weight × class weight. Many classes go one against one.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a margin violation. `inf` is the hard margin.
    kernel : str or callable, default="rbf"
        "rbf", "laplacian", "poly", "sigmoid", "linear", "precomputed", or for rows with no negative
        value "chi2" or "intersection". A callable takes two sets of rows and returns the matrix of
        their kernel values. It is not given `gamma`, `degree` or `coef0`, so one that it has an
        argument for is refused.
    degree : int, default=3
        Of the polynomial kernel.
    gamma : {"scale", "auto"} or float, default="scale"
        "scale" is 1 / (n_features × X.var()), with rows counted by their sample weights. For
        "laplacian" and "chi2" it is 1 / (the rows' mean distance from their mean). "auto" is
        1 / n_features.
    coef0 : float, default=0.0
        The constant term of the polynomial and sigmoid kernels.
    shrinking, break_ties : bool
        Accepted for scikit-learn's sake, with no effect. `predict` is always the top score.
    probability : bool, default=False
        Calibrate the scores on five folds, which gives `predict_proba`.
    tol : float, default=None
        The relative duality gap to reach. None is 1e-4.
    cache_size : float, default=1024
        The most memory for kept kernel values, in MiB, over all threads.
    class_weight : dict or "balanced", default=None
    verbose : bool or int, default=False
        Print the gap as it closes.
    max_iter : int, default=-1
        The most working sets for each pair of classes. -1 is no limit.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        With many classes, a score for each class or for each pair.
    random_state : int or RandomState, default=None
        Deals the folds of `probability=True`. None is the same as 0.
    max_time : float, default=None
        Seconds after which to stop, and certify what was reached.
    warm_start : bool, default=False
        Start from the last fit's multipliers.
    n_jobs : int, default=None
        Threads. None is every core that the process may use. It never changes the result.

    Attributes
    ----------
    certificate_ : Certificate
        The objective, a lower bound on it, and the status, summed over the pairs.
    support_, support_vectors_, n_support_, dual_coef_, intercept_
        In scikit-learn's layout. They give `decision_function`, so with `probability=True` the
        last two, like `coef_`, are in log odds. `model_` has the SVM's own.
    coef_ : ndarray of shape (n_pairs, n_features)
        For the linear kernel only.
    margin_ : float, or ndarray of shape (n_pairs,)
        2 / ‖w‖ in feature space.
    method_ : str
        The methods that gave the pairs' answers, such as "decomposition".
    gamma_ : float
        The value that `gamma` stood for.
    model_ : KernelModel
        The arrays that prediction needs.
    classes_, class_weight_, n_iter_, fit_status_, shape_fit_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from separatrix import SVC
    >>> xor = SVC(C=float("inf")).fit([[0, 0], [1, 1], [0, 1], [1, 0]], [0, 0, 1, 1])
    >>> xor.predict([[0.9, 0.1]]), xor.certificate_.status
    (array([1]), 'optimal')
    """

    n_iter_: Any

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float | None = None,
        cache_size: float = 1024,
        class_weight: Any = None,
        verbose: bool | int = False,
        max_iter: int | None = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        max_time: float | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.max_time = max_time
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to dense or sparse rows, or to a square matrix if the kernel is "precomputed".

        Raises
        ------
        NotSeparableError
            If C is infinite and two classes overlap in feature space.
        """
        check_parameters(self, _RULES)
        refuse_unused(self)
        control = control_for(self, DEFAULT_TOL)
        with all_or_nothing(self), team(self.n_jobs):
            data = training_set(self, X, y, sample_weight)
            settings = self.C, self.gamma, control, self.random_state, self.warm_start
            is_finished = fit_model(self, data, *settings)
        if not is_finished:
            warn_of_no_calibration(control.max_time)
        limit = hard_margin_limit(self.C, *self.shape_fit_) if self.kernel == "linear" else None
        warn_if_stopped(self.certificate_, control, self.n_iter_.max(), limit)
        return self


class NuSVC(KernelClassifier):
    """`SVC` with a share of the rows in place of C, solved to a proven optimum.

    Minimises ½‖w‖² - ν n ρ + Σ weight × max(0, ρ - y f) over w, b and the margin ρ, where n is the
    sum of the weights. As in LIBSVM, the model is then divided by ρ, which makes it `SVC`'s at
    C = 1 / ρ. The certificate is of the problem before that division, whose optimum is negative.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of a pair's rows violate its margin, and at least this share are support
        vectors. It can be up to twice the share of the pair's lighter class.
    class_weight : dict or "balanced", default=None
        Multiplies the sample weights. "balanced" allows every nu.
    kernel, degree, gamma, coef0, shrinking, probability, tol, cache_size, verbose, max_iter,
    decision_function_shape, break_ties, random_state, max_time, warm_start, n_jobs
        As in `SVC`.

    Attributes
    ----------
    certificate_, support_, dual_coef_, ...
        Those of `SVC`.

    Examples
    --------
    >>> from separatrix import NuSVC
    >>> xor = NuSVC().fit([[0, 0], [1, 1], [0, 1], [1, 0]], [0, 0, 1, 1])
    >>> xor.predict([[0.9, 0.1]]), xor.certificate_.status
    (array([1]), 'optimal')
    """

    n_iter_: Any

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float | None = None,
        cache_size: float = 1024,
        class_weight: Any = None,
        verbose: bool | int = False,
        max_iter: int | None = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        max_time: float | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.nu = nu
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.max_time = max_time
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to dense or sparse rows, or to a square matrix if the kernel is "precomputed".

        Raises
        ------
        ValueError
            If `nu` is too large for some pair of classes. It names the largest that works.
        """
        check_parameters(self, _NU_RULES)
        refuse_unused(self)
        control = control_for(self, DEFAULT_TOL)
        with all_or_nothing(self), team(self.n_jobs):
            data = training_set(self, X, y, sample_weight)
            check_nu(float(self.nu), data.targets)
            settings = 1.0, self.gamma, control, self.random_state, self.warm_start
            is_finished = fit_model(self, data, *settings)
        if not is_finished:
            warn_of_no_calibration(control.max_time)
        warn_if_stopped(self.certificate_, control, self.n_iter_.max(), _TOO_SMALL_A_NU)
        return self
