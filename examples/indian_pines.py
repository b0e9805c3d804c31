"""A hyperspectral scene, from few labelled pixels to a map of its land cover.

    python examples/indian_pines.py CUBE LABELS [PICTURE]

CUBE is a rows × columns × bands array and LABELS a rows × columns array, in which 0 is unlabelled.
Each is a .npy or .mat file; or give one .npz file twice, with the arrays "cube" and "labels".

Indian Pines is by Baumgardner, Biehl and Landgrebe (2015), Purdue University,
doi:10.4231/R7RX991C, CC BY 3.0. The tensorly package ships it, as Indian_pines_corrected.npy and
Indian_pines_gt.npy in tensorly/datasets/data.
"""

import sys
import warnings

import matplotlib.pyplot as plt
import numpy as np
from scipy.io import loadmat

from separatrix import SVC, SceneClassifier
from separatrix.plot import plot_map


def read(path, name):
    if path.endswith(".mat"):
        return next(array for key, array in loadmat(path).items() if not key.startswith("__"))
    return np.load(path)[name] if path.endswith(".npz") else np.load(path)


if len(sys.argv) < 3:
    sys.exit(__doc__)
cube, labels = read(sys.argv[1], "cube"), read(sys.argv[2], "labels")

# Neighbouring pixels are near copies, so the trials hold out whole blocks of ground.
model = SceneClassifier(SVC(C=100), max_pixels=200, holdout=0.2)
with warnings.catch_warnings(action="ignore", category=UserWarning):  # notes_ has them too
    on_new_ground = model.fit(cube, labels).held_out_["overall_accuracy"]
    beside_training = model.evaluate(cube, labels)["overall_accuracy_without_those"]
print(*model.notes_, sep="\n")
print(f"Accuracy on held-out {model.split_}: {on_new_ground:.2f}")
print(f"On the other pixels of the fields that it was trained on: {beside_training:.2f}")

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 4.2), layout="constrained")
plot_map(model, labels, ax=left).set_title("The labels")
left.get_legend().remove()
plot_map(model, model.predict(cube), ax=right).set_title("The map")
figure.savefig(sys.argv[3] if len(sys.argv) > 3 else "indian_pines.png")
