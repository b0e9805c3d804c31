"""The pictures of docs/perceptron.md.

python examples/perceptron_lesson.py [FOLDER]
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy.special import expit as sigmoid

from separatrix import SigmoidPerceptron
from separatrix.plot import plot_boundary

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
X = np.array([[0.0, 0.0], [-2.0, 1.0], [2.0, 2.0], [3.0, 2.0]])
y = np.array([0, 0, 1, 1])
BLUE, ORANGE, GREEN = "#0072B2", "#D55E00", "#009E73"
plt.rc("figure.constrained_layout", use=True)
plt.rc("savefig", bbox="tight")

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.2))
z = np.linspace(-7, 7, 200)
left.plot(z, sigmoid(z), color=BLUE, label="σ(z)")
left.plot(z, sigmoid(z) * (1 - sigmoid(z)), color=GREEN, label="its slope, σ(z) (1 − σ(z))")
left.hlines([0, 1], -7, 7, color="grey", ls="--", lw=0.8, label="asymptotes")
left.plot(0, 0.5, "o", color=BLUE)
left.text(0.4, 0.47, "σ(0) = ½")
left.set(title="The sigmoid", xlabel="z", yticks=[0, 0.25, 0.5, 0.75, 1])
left.legend(loc=(0.02, 0.67), fontsize="small")
prediction = np.linspace(0.01, 0.99, 200)
right.plot(prediction, -np.log(prediction), color=ORANGE, label="y = 1:  −log ŷ")
right.plot(prediction, -np.log(1 - prediction), color=BLUE, label="y = 0:  −log(1 − ŷ)")
right.set(title="The log loss", xlabel="ŷ", ylabel="L")
right.legend(loc="upper center", fontsize="small")
figure.savefig(folder / "perceptron_sigmoid.png")

figure, ax = plt.subplots(figsize=(6, 3.4))
for rate, colour in [(0.01, BLUE), (0.1, ORANGE), (1.0, GREEN)]:
    model = SigmoidPerceptron(learning_rate=rate, max_iter=100).fit(X, y)
    ax.plot([np.log(2), *model.loss_curve_], color=colour, label=f"α = {rate:g}")
ax.set(xlabel="epoch", ylabel="mean log loss", ylim=(0, None))
ax.legend()
figure.savefig(folder / "perceptron_rates.png")

figure, axes = plt.subplots(1, 3, figsize=(10, 2.8), sharey=True)
for epochs, ax in zip([1, 30, 300], axes, strict=True):
    model = SigmoidPerceptron(learning_rate=0.1, max_iter=epochs).fit(X, y)
    plot_boundary(model, X, y, weights=True, probabilities=True, ax=ax)
    ax.set(title=f"after epoch {epochs}", xlabel="x₁", ylabel="x₂")
    ax.get_legend().set(title="y", loc="lower right", visible=epochs == 1)
    ax.label_outer()
figure.savefig(folder / "perceptron_boundary.png")
