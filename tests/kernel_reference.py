"""Independent answers for the kernel SVM: plain kernels, the objective, and Clarabel's dual."""

from decimal import Decimal, localcontext
from itertools import combinations

import clarabel
import numpy as np
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from scipy.special import expit
from sklearn.metrics.pairwise import chi2_kernel, laplacian_kernel


def dense(X):
    return X.toarray() if sp.issparse(X) else np.asarray(X)


def gram(A, B, name="rbf", gamma=1.0, degree=3, coef0=0.0):
    A, B = dense(A).astype(float), dense(B).astype(float)
    if name == "rbf":
        return np.exp(-gamma * cdist(A, B, "sqeuclidean"))
    if name in ("laplacian", "chi2"):
        return (chi2_kernel if name == "chi2" else laplacian_kernel)(A, B, gamma=gamma)
    if name == "intersection":
        return np.array([np.minimum(row, B).sum(1) for row in A])
    if name == "linear":
        return A @ B.T
    products = gamma * A @ B.T + coef0
    return products**degree if name == "poly" else np.tanh(products)


def exact_gram(X, kernel):
    """Of any kernel but the sigmoid, as decimals with 80 digits."""
    X = dense(X)
    with localcontext(prec=80):
        X, gamma = np.vectorize(Decimal)(X[:, X.any(0)]), Decimal(kernel.gamma)
        if kernel.name == "poly":
            return (gamma * (X @ X.T) + Decimal(kernel.coef0)) ** kernel.degree
        if kernel.name == "intersection":
            return np.minimum(X[:, None], X).sum(2)
        terms = abs(X[:, None] - X) ** (1 if kernel.name == "laplacian" else 2)
        if kernel.name == "chi2":
            terms /= X[:, None] + X + Decimal("1e-400")
        return np.exp(-gamma * terms.sum(2))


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
    signs, limits = 2.0 * y - 1, np.where(y == 1, costs, -costs)
    bounds = np.minimum(limits, 0), np.maximum(limits, 0)
    found = clarabel_optimum(K, signs, *bounds, np.zeros(len(y), int), [0.0])
    return found and (found[0] * signs, found[1][0], found[2])


def clarabel_optimum(K, linear, lower, upper, groups, totals):
    """β, the intercepts and the maximum of linear·β - ½ βᵀKβ, or None."""
    limits = np.r_[-lower, upper]
    box = sp.vstack([-sp.eye(len(K)), sp.eye(len(K))], format="csr")[np.isfinite(limits)]
    A = sp.vstack([1.0 * (groups == np.arange(len(totals))[:, None]), box], format="csc")
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-10
    cones = [clarabel.ZeroConeT(len(totals)), clarabel.NonnegativeConeT(box.shape[0])]
    Q, bounds = sp.csc_matrix(np.triu(K)), np.r_[totals, limits[np.isfinite(limits)]]
    answer = clarabel.DefaultSolver(Q, -linear, A, bounds, cones, settings).solve()
    if answer.status != clarabel.SolverStatus.Solved:
        return None
    return np.array(answer.x), np.array(answer.z[: len(totals)]), -answer.obj_val
