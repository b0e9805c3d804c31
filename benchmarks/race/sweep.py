"""Time the models beside every peer, on problems and settings that the race leaves out.

    python sweep.py --data FOLDER [--enough 10] [NAME ...]

A NAME is any part of a problem's name. The rules are the race's: separatrix runs at its defaults,
and a peer gets the loosest tolerance that reaches the same accuracy. To keep the sweep short, a
peer is stopped once it has taken `--enough` times as long, or sooner on the largest problems, and
the ratio then reads "over".
"""

import argparse
import multiprocessing
import sys
import time
import warnings
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from statistics import geometric_mean

import contenders
import numpy as np
import problems as sources
import scipy.sparse as sp
from problems import ACCURACY, Problem, binary, dense, hinge, libsvm, npz, objective, scaled, tall
from sklearn import datasets

PEERS = {
    "logistic": ["liblinear -s 0", "sklearn newton-cholesky", "sklearn lbfgs", "sklearnex lbfgs",
                 "sklearn newton-cg", "glum"],
    "softmax": ["sklearn newton-cholesky", "sklearnex lbfgs", "sklearn lbfgs", "sklearn newton-cg"],
    "lasso": ["liblinear -s 6", "glum"],
    "squared_hinge": ["liblinear -s 2"],
    "hinge": ["sklearn", "liblinear -s 3", "rehline"],
    "rbf": ["sklearnex", "sklearn (LIBSVM)"],
}  # fmt: skip

PEER_MODULES = ["sklearnex.linear_model", "sklearnex.svm", "glum", "rehline", "liblinear"]

LONGEST_WAIT = 3.0  # seconds for a peer, unless that is under twice our time

text = cache(sources.text)


def gaussian(rows, columns, classes=2, signal=3.0, shift=0.0):
    rng = np.random.default_rng(1)
    X = rng.standard_normal((rows, columns))
    scores = signal * X @ rng.standard_normal((columns, classes)) / (2 * columns) ** 0.5
    scores[:, 0] += shift
    return X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


def hashed(rows, columns, length):
    """Indicators of categories whose frequencies follow a power law, as in click data."""
    rng = np.random.default_rng(2)
    places = (columns * rng.random(rows * length) ** 6).astype(np.int32)
    owners = np.repeat(np.arange(rows, dtype=np.int32), length)
    X = sp.csr_array((np.ones(len(places)), (owners, places)), shape=(rows, columns))
    scores = X @ rng.standard_normal(columns) / length**0.5
    return X, (2 * (scores - scores.mean()) + rng.logistic(size=rows) > 1).astype(int)


def embedded(rows, columns, classes=2):
    """Unit vectors about a common mean, with a falling spectrum, like a text encoder's."""
    rng = np.random.default_rng(3)
    factors = rng.standard_normal((rows, columns))
    turn = np.linalg.qr(rng.standard_normal((columns, columns)))[0]
    X = (factors * np.arange(1, columns + 1) ** -0.4) @ turn + 0.1 * rng.standard_normal(columns)
    scores = factors[:, :60] @ rng.standard_normal((60, classes))
    y = (scores + 2 * rng.gumbel(size=scores.shape)).argmax(axis=1)
    return X / np.linalg.norm(X, axis=1, keepdims=True), y


def bundled(name):
    return getattr(datasets, f"load_{name}")(return_X_y=True)


def stored(data, convert):
    return convert(data[0]), data[1]


TWO_CLASS = {
    "50x2": lambda: gaussian(50, 2),
    "heart": lambda: dense(libsvm("heart_scale")),
    "sonar": lambda: npz("sonar"),
    "musk-raw": lambda: npz("musk"),
    "spambase": lambda: scaled(npz("spambase")),
    "svmguide1-raw": lambda: dense(libsvm("svmguide1.gz")),
    "satellite-raw": lambda: binary(npz("satellite"), [3]),
    "shuttle": lambda: binary(scaled(npz("shuttle")), [0]),
    "dna": lambda: binary(npz("dna"), [2]),
    "w8a-dense": lambda: dense(libsvm("w8a.gz")),
    "sms": lambda: text("sms_spam", 2),
    "news": lambda: binary(text("20newsgroups"), range(10)),
    "2Mx2": lambda: gaussian(2_000_000, 2),
    "1%-positive": lambda: gaussian(200_000, 30, shift=7.5),
    "near-separable": lambda: gaussian(20_000, 200, signal=60.0),
    "4000x1500": lambda: gaussian(4000, 1500),
    "embeddings": lambda: embedded(20_000, 768),
    "200x20000": lambda: gaussian(200, 20_000),
    "200000x1M": lambda: hashed(200_000, 1_000_000, 30),
    "100000x3000": lambda: hashed(100_000, 3000, 20),
    "float32": lambda: stored(tall(100_000, 60), np.float32),
    "fortran": lambda: stored(tall(100_000, 60), np.asfortranarray),
}
MANY_CLASS = {
    "iris": lambda: bundled("iris"),
    "wine-raw": lambda: bundled("wine"),
    "digits-raw": lambda: bundled("digits"),
    "satellite": lambda: scaled(npz("satellite")),
    "shuttle": lambda: scaled(npz("shuttle")),
    "dna": lambda: npz("dna"),
    "fashion": lambda: sources.fashion(10_000),
    "embeddings": lambda: embedded(20_000, 768, classes=20),
    "100-classes": lambda: gaussian(30_000, 50, classes=100),
    "news-counts": lambda: sources.counts("20newsgroups", stop_words="english", min_df=5),
    "hashed": lambda: (hashed(30_000, 20_000, 20)[0], np.arange(30_000) % 5),
}
KERNEL = {
    "50x2": TWO_CLASS["50x2"],
    "heart": TWO_CLASS["heart"],
    "sonar": TWO_CLASS["sonar"],
    "musk-raw": TWO_CLASS["musk-raw"],
    "svmguide1": lambda: scaled(dense(libsvm("svmguide1.gz"))),
    "1%-positive": lambda: gaussian(20_000, 30, shift=7.5),
    "embeddings": lambda: embedded(8000, 768),
    "2000x1500": lambda: gaussian(2000, 1500),
    **{name: MANY_CLASS[name] for name in ("iris", "digits-raw", "satellite", "shuttle", "dna")},
}
BY_C = {
    "spambase": TWO_CLASS["spambase"],
    "sms": TWO_CLASS["sms"],
    "a9a": lambda: libsvm("a9a.t.gz"),
}


def make(family, source, C=1.0):
    X, y = source()
    if family == "rbf":
        return sources.rbf((X, y), C)
    if family == "hinge":
        problem = hinge((X, y), C)
        if not sp.issparse(X):  # the column of ones must not change how the rows are stored
            problem.X = problem.X.astype(X.dtype, order="F" if np.isfortran(X) else "C")
        return problem
    return Problem(family, X, y, C)


FAMILIES = ["logistic", "lasso", "squared_hinge", "hinge"]
PROBLEMS = {
    **{
        f"{f}/{name}": partial(make, f, source)
        for name, source in TWO_CLASS.items()
        for f in FAMILIES
    },
    **{f"softmax/{name}": partial(make, "softmax", source) for name, source in MANY_CLASS.items()},
    **{f"rbf/{name}": partial(make, "rbf", source, 10.0) for name, source in KERNEL.items()},
    **{
        f"{f}/{name}-C={C:g}": partial(make, f, source, C)
        for name, source in BY_C.items()
        for C in (1e-4, 1e-2, 1e2, 1e4)
        for f in FAMILIES
    },
}


def best_time(fit, tol):
    """The least time of a few fits, and the last answer."""
    times = []
    while len(times) < 20 and sum(times) < 0.15:
        started = time.perf_counter()
        answer = fit(tol)
        times.append(time.perf_counter() - started)
    return min(times), answer


def run_peer(peer, problem, goal, pipe):
    try:
        fit = contenders.PEERS[problem.family][peer](problem)
        for exponent in range(-1 if problem.family == "rbf" else 4, -22, -1):
            pipe.send("fitting")
            answer = fit(tol := 10.0 ** (exponent / 2))
            pipe.send("scoring")
            if objective(problem, answer) <= goal:
                pipe.send(best_time(fit, tol)[0])
                break
    except NotImplementedError:
        pass


def peer_time(peer, problem, goal, patience):
    inbox, outbox = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.get_context("fork").Process(
        target=run_peer, args=(peer, problem, goal, outbox)
    )
    process.start()
    outbox.close()
    message, fits = "", 0
    try:
        # The first fit also warms the peer up.
        while isinstance(message, str):
            wait = patience + (0.5 if fits == 1 else 0.02) if message == "fitting" else 60
            message = inbox.recv() if inbox.poll(wait) else np.inf
            fits += message == "fitting"
    except EOFError:
        process.join()
        if process.exitcode:
            raise RuntimeError(f"{peer} crashed") from None
        message = np.inf
    process.kill()
    process.join()
    return message


def main(problems):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=[""])
    parser.add_argument("--data", type=Path, default=sources.DATA)
    parser.add_argument("--enough", type=float, default=10.0, help="0 times separatrix alone")
    arguments = parser.parse_args()
    sources.DATA, ratios = arguments.data, {}
    warnings.simplefilter("ignore")
    for module in PEER_MODULES:
        import_module(module) if arguments.enough else None
    for name, build in problems.items():
        if not any(part in name for part in arguments.names):
            continue
        problem = build()
        fit = contenders.separatrix(problem)
        fit(None)  # compiles
        seconds, model = best_time(fit, None)
        certificate = model.certificate_
        goal = certificate.objective * (1 + ACCURACY[problem.family])
        best, leader = min(arguments.enough * seconds, max(LONGEST_WAIT, 2 * seconds)), None
        for peer in PEERS[problem.family] if arguments.enough else []:
            taken = peer_time(peer, problem, goal, best)
            if taken == np.inf and best < 1 and leader is None:  # a hiccup is no win
                taken = peer_time(peer, problem, goal, best + 0.2)
            if taken < best:
                best, leader = taken, peer
        ratios[name] = best / seconds if certificate.status == "optimal" else 0.0
        verdict = f"{ratios[name]:5.1f}x {leader}" if leader else f"over {best / seconds:.1f}x"
        print(f"{name:32} {seconds * 1e3:9.2f} ms  {certificate.status:8} {verdict}", flush=True)
    if all(ratios.values()):
        worst = min(ratios, key=ratios.get)
        mean = geometric_mean(ratios.values())
        print(f"geometric mean at least {mean:.2f}x; worst {ratios[worst]:.2f}x on {worst}")
    return int(min(ratios.values()) < 1)


if __name__ == "__main__":
    sys.exit(main(PROBLEMS))
