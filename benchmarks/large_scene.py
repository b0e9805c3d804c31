"""Map a large scene of 200 bands, and time scikit-learn's SVC on a part of it.

    python benchmarks/large_scene.py FOLDER --data FOLDER [--rows 3125] [--max-pixels 200]

The scene is Indian Pines repeated, 3,200 pixels wide. It is written to FOLDER once, and takes 4 GB
at 3,125 rows. Our time is the whole command's. The peer's is only that of scaling and predicting.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import rasterio
from sklearn import svm
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

WIDTH, TILE, C = 3200, 256, 100
PEER_WINDOW = (0, 64), (0, TILE)
GRID = {"driver": "GTiff", "crs": "EPSG:32616", "transform": rasterio.Affine.scale(20, -20)}


def write(path, image, height, width, **layout):
    """`image` is rows × columns × bands, and is repeated to fill the size."""
    size = {"height": height, "width": width, "count": image.shape[2], "dtype": image.dtype}
    # A small cache, because a child's peak memory starts from its parent's.
    with (
        rasterio.Env(GDAL_CACHEMAX=1 << 24),
        rasterio.open(path, "w", **GRID, **size, **layout) as file,
    ):
        for _, window in file.block_windows():
            rows, columns = (np.arange(*ends) % len(image) for ends in window.toranges())
            file.write(np.moveaxis(image[np.ix_(rows, columns)], 2, 0), window=window)
    return path


def command(*words):
    """Its seconds and its peak memory in MB."""
    start = time.perf_counter()
    child = subprocess.Popen([sys.executable, "-m", "separatrix", *map(str, words)])
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(1)
    return time.perf_counter() - start, usage.ru_maxrss / 1000


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--rows", type=int, default=3125)
    parser.add_argument("--max-pixels", type=int, default=200)
    options = parser.parse_args()
    folder, pines = options.folder, np.load(options.data / "indian_pines.npz")
    folder.mkdir(parents=True, exist_ok=True)
    cube, labels = pines["cube"], pines["labels"].copy()
    for label in range(1, 17):  # both sides train on the same pixels
        pixels = np.random.default_rng(0).permutation(np.flatnonzero(labels == label))
        labels.flat[pixels[options.max_pixels :]] = 0
    scene = write(folder / "pines.tif", cube, *labels.shape)
    truth = write(folder / "truth.tif", labels[:, :, None], *labels.shape)
    if not (large := folder / f"large-{options.rows}.tif").exists():
        write(large, cube, options.rows, WIDTH, tiled=True, blockxsize=TILE, blockysize=TILE)

    model, found = folder / "model", folder / "map.tif"
    settings = "--model", "svm", "-C", C, "--holdout", 0
    command("train", scene, "--labels", truth, *settings, "-o", model)
    seconds, megabytes = command("predict", model, large, "-o", found)

    peer = make_pipeline(StandardScaler(), svm.SVC(C=C))
    peer.fit(cube[labels > 0], labels[labels > 0])
    with rasterio.open(large) as file, rasterio.open(found) as ours:
        pixels = file.read(window=PEER_WINDOW).reshape(file.count, -1).T
        classes = ours.read(window=PEER_WINDOW).ravel()
    start = time.perf_counter()
    peer.predict(pixels)
    theirs, each = (time.perf_counter() - start) / len(pixels), seconds / (options.rows * WIDTH)
    peer.set_params(svc__break_ties=True)  # as ours does
    same = np.mean(peer.predict(pixels[::4]) == classes[::4])
    print(f"{options.rows * WIDTH:,} pixels in {seconds:.1f} s and {megabytes:.0f} MB")
    print(
        f"{1e6 * each:.1f} µs a pixel, against {1e6 * theirs:.0f}: {theirs / each:.1f} times sooner"
    )
    print(f"{same:.2%} of the pixels compared have the same class")


if __name__ == "__main__":
    main()
