"""A logistic fit by formula, from a frame to its table of errors, beside glum and statsmodels.

python benchmarks/formulas.py [--rows 1000000] [--repeats 3] [--peers glum statsmodels]
"""

import argparse
import time

import numpy as np
import pandas as pd

from separatrix import LogisticRegression, TableClassifier

LEVELS = (2, 3, 3, 4, 5, 5, 6, 8, 10, 12)
TERMS = " + ".join(f"c{k}" for k in range(len(LEVELS))) + " + x + c0:c1 + c3:x"


def table(n_rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    age, income, x = (
        rng.uniform(18, 80, n_rows),
        rng.lognormal(size=n_rows),
        rng.normal(size=n_rows),
    )
    columns, risk = {"age": age, "income": income, "x": x}, np.sin(age / 12) - np.log1p(income)
    for k, size in enumerate(LEVELS):
        codes = rng.integers(0, size, n_rows)
        columns[f"c{k}"] = pd.Categorical.from_codes(codes, [f"level {j}" for j in range(size)])
        risk += rng.normal(0, 0.3, size)[codes] * (1 + x * (k == 3))
    return pd.DataFrame(columns | {"y": (risk + rng.logistic(size=n_rows) > 0).astype(int)})


def same_splines(frame: pd.DataFrame) -> str:
    """For the peers: the natural splines on our knots."""
    splines = []
    for name in ("age", "income"):
        low, *knots, high = np.quantile(frame[name], np.linspace(0, 1, 5)).tolist()
        bounds = f"lower_bound={low}, upper_bound={high}"
        splines.append(f"cr({name}, knots={knots}, {bounds}, constraints='center')")
    return " + ".join(splines)


def ours(frame: pd.DataFrame) -> float:
    formula = f"y ~ {TERMS} + spline(age, 4) + spline(income, 4)"
    model = TableClassifier(LogisticRegression(C=np.inf), formula=formula).fit(frame)
    table = model.summary().to_dict()
    return table["std_error"][table["term"].index("x")]


def glum(frame: pd.DataFrame) -> float:
    from glum import GeneralizedLinearRegressor

    formula = f"y ~ {TERMS} + {same_splines(frame)}"
    model = GeneralizedLinearRegressor(family="binomial", alpha=0, drop_first=True, formula=formula)
    model.fit(frame, store_covariance_matrix=False)
    return model.coef_table(frame, frame["y"], robust=False, dispersion=1.0)["se"]["x"]


def statsmodels(frame: pd.DataFrame) -> float:
    import statsmodels.formula.api as smf

    return smf.logit(f"y ~ {TERMS} + {same_splines(frame)}", frame).fit(disp=0).bse["x"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--peers", nargs="*", default=["glum", "statsmodels"])
    arguments = parser.parse_args()
    frame = table(arguments.rows)
    for fit in (ours, *(globals()[name] for name in arguments.peers)):
        fit(table(20_000))  # imports and compiles
        seconds = []
        for _ in range(arguments.repeats):
            start = time.perf_counter()
            error = fit(frame)
            seconds.append(time.perf_counter() - start)
        times = f"{min(seconds):7.2f} s at best, {seconds[0]:.2f} s at first"
        print(f"{fit.__name__:12} {times}   x's standard error {error:.6g}")


if __name__ == "__main__":
    main()
