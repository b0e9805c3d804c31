"""The pictures of docs/svm.md.

python examples/svm_lesson.py [FOLDER]
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from separatrix import SVC, LinearSVC
from separatrix.plot import plot_boundary

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
X = np.array([[0.0, 0.0], [-2.0, 1.0], [2.0, 2.0], [3.0, 2.0]])
y = np.array([-1, -1, 1, 1])
plt.rc("savefig", bbox="tight")


def draw(model, X, y, ax, title="", **options):
    plot_boundary(model.fit(X, y), X, y, ax=ax, **options)
    ax.set(title=title, xlabel="x₁", ylabel="x₂")
    ax.get_legend().set(loc="upper left", bbox_to_anchor=(1, 1))
    ax.get_legend().set_visible(ax.get_subplotspec().is_last_col())


figure, ax = plt.subplots(figsize=(6.4, 4.5))
draw(LinearSVC(loss="hinge", C=np.inf), X, y, ax, weights=True)
for point, offset in [(X[0], (-22, -14)), (X[2], (20, 8)), ((1, 1), (-20, -12))]:
    name = "({:g}, {:g})".format(*point)
    ax.annotate(name, point, offset, textcoords="offset points", ha="center", fontsize="small")
ax.plot(1, 1, "kx")
ax.annotate("", (-0.7, 0.7), (1.3, 2.7), arrowprops={"arrowstyle": "<->", "color": "grey"})
ax.text(-0.5, 1.1, "2 / ‖w‖", rotation=45, color="dimgrey")
for name, place in [("z = −1", (0.8, -0.55)), ("z = 0", (2.75, -0.5)), ("z = 1", (3.1, 1.15))]:
    ax.text(*place, name, rotation=-45, ha="center", va="center")
figure.savefig(folder / "svm_boundary.png")

figure, axes = plt.subplots(1, 2, figsize=(9, 3.4), sharey=True)
for C, ax in zip([0.2, 100], axes, strict=True):
    draw(LinearSVC(loss="hinge", C=C), np.vstack([X, [0.5, 1]]), [*y, 1], ax, f"C = {C}")
    ax.label_outer()
figure.savefig(folder / "svm_soft_margin.png")

figure, axes = plt.subplots(1, 2, figsize=(8, 4))
corners, signs = np.array([[1, 1], [-1, -1], [1, -1], [-1, 1]]), [1, 1, -1, -1]
square = SVC(kernel="poly", degree=2, gamma=1, coef0=0, C=np.inf)
draw(square, corners, signs, axes[0], "K(u, v) = (u·v)²")
rng = np.random.default_rng(0)
cloud = rng.uniform(-1, 1, (80, 2))
draw(SVC(gamma=1, C=100), cloud, np.where(np.hypot(*cloud.T) < 0.7, 1, -1), axes[1], "RBF")
axes[1].set_ylabel("")
figure.savefig(folder / "svm_kernels.png")
