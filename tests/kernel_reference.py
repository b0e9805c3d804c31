"""Independent answers for the kernel SVM: plain kernels, the objective, and Clarabel's dual."""

from itertools import combinations

import clarabel
import numpy as np
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from scipy.special import expit


def dense(X):
    return X.toarray() if sp.issparse(X) else np.asarray(X)


def gram(A, B, name="rbf", gamma=1.0, degree=3, coef0=0.0):
    A, B = dense(A).astype(float), dense(B).astype(float)
    if name == "rbf":
        return np.exp(-gamma * cdist(A, B, "sqeuclidean"))
    if name == "linear":
        return A @ B.T
    products = gamma * A @ B.T + coef0
    return products**degree if name == "poly" else np.tanh(products)


def noisy(seed, n, d, classes=2):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    if classes == 2:
        return X, (rng.random(n) < expit(X @ np.linspace(2, -1, d))).astype(int)
    return X, (2 * X @ rng.normal(size=(d, classes)) + rng.gumbel(size=(n, classes))).argmax(1)


def objective(model, K, y, costs):
    """The primal objective, summed over pairs, from the public attributes alone."""
    dual, support, n_classes = dense(model.dual_coef_), model.support_, len(model.classes_)
    codes, costs = np.searchsorted(model.classes_, y), np.broadcast_to(costs, len(y))
    total = 0.0
    for pair, (i, j) in enumerate(combinations(range(n_classes), 2)):
        coef = np.where(codes[support] == i, dual[j - 1], dual[i]) * np.isin(codes[support], (i, j))
        scores, rows = K[:, support] @ coef, np.isin(codes, (i, j))
        signs = np.where(codes == (j if n_classes == 2 else i), 1, -1)
        slack = np.maximum(0, 1 - signs * (scores + model.intercept_[pair]))
        total += coef @ scores[support] / 2 + costs[rows] @ slack[rows]
    return total


def clarabel_dual(K, y, costs):
    """The multipliers, the intercept and the optimum, or None if Clarabel does not solve it."""
    n, signs = len(y), 2.0 * y - 1
    costs = np.broadcast_to(costs, n)
    capped = np.isfinite(costs)
    A = sp.vstack([signs[None], -sp.eye(n), sp.eye(n, format="csr")[capped]], format="csc")
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-10
    cones = [clarabel.ZeroConeT(1), clarabel.NonnegativeConeT(A.shape[0] - 1)]
    Q = sp.csc_matrix(np.triu(K * np.outer(signs, signs)))
    bounds = np.r_[np.zeros(n + 1), costs[capped]]
    answer = clarabel.DefaultSolver(Q, -np.ones(n), A, bounds, cones, settings).solve()
    if answer.status != clarabel.SolverStatus.Solved:
        return None
    return np.array(answer.x), answer.z[0], -answer.obj_val
