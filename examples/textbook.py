"""The textbook pair on two-dimensional data: the sigmoid perceptron and the SVM.

python examples/textbook.py [PICTURE]
"""

import sys

import matplotlib.pyplot as plt
from sklearn.datasets import make_blobs, make_moons

from separatrix import SVCCV, LinearSVC, SigmoidPerceptron
from separatrix.plot import plot_boundary, plot_convergence

X, y = make_blobs(60, centers=[(-1.5, -1), (1.5, 1)], cluster_std=0.7, random_state=0)
figure, axes = plt.subplots(2, 2, figsize=(9, 7), layout="compressed")

perceptron = SigmoidPerceptron(learning_rate=0.5, max_iter=200).fit(X, y)
print(f"perceptron: w = {perceptron.coef_[0].round(3)}, b = {perceptron.intercept_[0]:.3f}")
plot_boundary(perceptron, X, y, ax=axes[0, 0]).set_title("Sigmoid perceptron")
plot_convergence(perceptron, ax=axes[0, 1]).set_title("Its loss under gradient descent")

svm = LinearSVC(loss="hinge", C=float("inf")).fit(X, y)
print(f"hard margin: {svm.margin_:.3f} wide, {svm.certificate_.status}")
print(f"support vectors: rows {svm.support_}, with λy = {svm.dual_coef_[0].round(3)}")
plot_boundary(svm, X, y, ax=axes[1, 0]).set_title("Hard-margin SVM")

X, y = make_moons(150, noise=0.2, random_state=0)
kernel_svm = SVCCV().fit(X, y)
print(f"RBF kernel: C = {kernel_svm.C_:g}, gamma = {kernel_svm.gamma_:.3g}")
plot_boundary(kernel_svm, X, y, ax=axes[1, 1]).set_title("RBF SVM, where no line will do")

figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "textbook.png")
