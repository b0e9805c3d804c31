"""A linear kernel's model for a program that keeps only support vectors, and not w.

A linear solver proves w itself, and its Σ βx may fall a little short of that.
"""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from separatrix.models.kernel import KernelModel


def with_remainders(model: KernelModel, negligible_score: float) -> KernelModel:
    """A pair's remainder becomes one more support vector, whose row in `support` is -1."""
    vectors = sp.csr_array(model.support_vectors)
    remainders = model.coef - (model.sparse_pair_weights() @ vectors).toarray()
    longest = np.sqrt(vectors.multiply(vectors).sum(axis=1).max(initial=1.0))
    pairs = np.flatnonzero(longest * np.linalg.norm(remainders, axis=1) > negligible_score)
    if not len(pairs):
        return model
    n_classes = len(model.n_support)
    first, second = (side[pairs] for side in np.triu_indices(n_classes, 1))
    coefs = np.zeros((n_classes - 1, len(pairs)))
    coefs[second - 1, np.arange(len(pairs))] = 1.0
    owners = np.append(np.arange(n_classes).repeat(model.n_support), first)
    order = owners.argsort(kind="stable")
    vectors = sp.vstack([vectors, sp.csr_array(remainders[pairs])], "csr")[order]
    return replace(
        model,
        support=np.append(model.support, np.full(len(pairs), -1))[order],
        support_vectors=vectors if sp.issparse(model.support_vectors) else vectors.toarray(),
        n_support=np.bincount(owners, minlength=n_classes),
        dual_coef=np.hstack([model.dual_coef, coefs])[:, order],
    )
