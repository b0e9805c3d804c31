"""A hyperspectral scene, from few labelled pixels to a map of its land cover.

    python examples/indian_pines.py CUBE LABELS [PICTURE]

CUBE is a rows × columns × bands array and LABELS a rows × columns array, in which 0 is unlabelled.
Each is a .npy or .mat file; or give one .npz file twice, with the arrays "cube" and "labels".

Indian Pines is by Baumgardner, Biehl and Landgrebe (2015), Purdue University,
doi:10.4231/R7RX991C, CC BY 3.0. The tensorly package ships it, as Indian_pines_corrected.npy and
Indian_pines_gt.npy in tensorly/datasets/data.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from scipy.io import loadmat
from sklearn.metrics import accuracy_score, cohen_kappa_score
from sklearn.preprocessing import StandardScaler

from separatrix import SVCCV

BLOCK, PIXELS_A_CLASS = 10, 50


def read(path, name):
    if path.endswith(".mat"):
        return next(array for key, array in loadmat(path).items() if not key.startswith("__"))
    return np.load(path)[name] if path.endswith(".npz") else np.load(path)


if len(sys.argv) < 3:
    sys.exit(__doc__)
cube, labels = read(sys.argv[1], "cube"), read(sys.argv[2], "labels")
X, y = cube.reshape(labels.size, -1).astype(float), labels.ravel()

# Neighbouring pixels are nearly copies of each other, so a random split would flatter the model.
# Training and test pixels lie in alternate blocks of a chessboard, and no fold splits a block.
row, column = np.indices(labels.shape).reshape(2, -1) // BLOCK
blocks, is_training_block = row * labels.shape[1] + column, (row + column) % 2 == 0
candidates = np.random.default_rng(0).permutation(np.flatnonzero(is_training_block & (y > 0)))
train = np.concatenate([candidates[y[candidates] == k][:PIXELS_A_CLASS] for k in np.unique(y)])
test = np.flatnonzero(~is_training_block & (y > 0))

X = StandardScaler().fit(X[train]).transform(X)
model = SVCCV().fit(X[train], y[train], groups=blocks[train])
predicted = model.predict(X)
accuracy, kappa = (f(y[test], predicted[test]) for f in (accuracy_score, cohen_kappa_score))
print(f"{len(train)} training pixels; C = {model.C_:g}, gamma = {model.gamma_:.3g}")
print(f"{len(test):,} test pixels; overall accuracy {accuracy:.3f}, kappa {kappa:.3f}")

given = np.zeros_like(y)
given[train] = y[train]
maps = {
    f"{len(train)} training pixels": given,
    f"Predicted: accuracy {accuracy:.2f}, kappa {kappa:.2f}": predicted,
    "Ground truth": y,
}
figure, axes = plt.subplots(1, 3, figsize=(10, 3.6), layout="constrained")
for ax, (title, classes) in zip(axes, maps.items(), strict=True):
    image = np.ma.masked_equal(classes.reshape(labels.shape), 0)
    ax.imshow(image, cmap="tab20", vmin=0.5, vmax=20.5, interpolation="nearest")
    ax.set(title=title, xticks=[], yticks=[])
figure.savefig(sys.argv[3] if len(sys.argv) > 3 else "indian_pines.png")
