"""Fit the linear plan's costs to timings, and measure how well it then chooses.

    python benchmarks/fit_costs.py time 0 600 --into timings.jsonl
    python benchmarks/fit_costs.py fit timings.jsonl     # rewrites linear/cost_model/fitted.py
    python benchmarks/fit_costs.py check 1000 1200       # on other seeds

`time` forces every method on each drawn problem, and stops it at a few times the best so far.
`check` does the same, and sets the plan's own time beside the best.
"""

import argparse
import json
import time
import warnings
from collections import defaultdict
from pathlib import Path
from textwrap import fill

import numpy as np
from drawn import draw
from scipy.optimize import least_squares, nnls

from separatrix.compute.threads import team
from separatrix.control import forcing
from separatrix.estimators.linear.fit import Objective, rows_in_memory
from separatrix.linear import cost_model
from separatrix.linear.cost_model import fitted
from separatrix.linear.plan import METHODS

PATIENCE, LONGEST = 3.0, 4.0  # times the best so far, and seconds
RIDGE = 0.15


def stated(drawn):
    n_classes = int(drawn.y.max()) + 1
    loss = drawn.loss.replace(" ", "_").replace("softmax", "logistic")
    labels, weights = drawn.y.astype(np.int32), np.ones(len(drawn.y))
    rows = rows_in_memory(drawn.X, labels, weights, n_classes, drawn.fit_intercept)
    return Objective(loss, drawn.C, 0.0, drawn.fit_intercept).on(rows)


def seconds_of(work, budget=0.04):
    times = []
    while len(times) < 8 and sum(times) < budget:
        started = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - started)
    return min(times), result


def race(drawn):
    """Each method's seconds, and whether it finished; and the plan's own seconds and method."""
    problem, results = stated(drawn), {}
    drawn.estimator(max_time=LONGEST).fit(drawn.X, drawn.y)  # loads the machine code
    own, model = seconds_of(lambda: drawn.estimator(max_time=LONGEST).fit(drawn.X, drawn.y))
    best, profile = own, cost_model.Profile(problem)
    for method in sorted(
        (m for m in METHODS if m.supports(problem)), key=lambda m: m.cost(profile)
    ):
        limit = min(PATIENCE * best + 0.002, LONGEST)
        if method.cost(profile) > 1e9 * 30 * limit:  # one step might take that long
            continue
        with forcing(method.name):
            estimator = drawn.estimator(max_time=limit)
            seconds, forced = seconds_of(lambda e=estimator: e.fit(drawn.X, drawn.y))
        finished = forced.certificate_.status == "optimal" and forced.method_ == method.name
        results[method.name] = (seconds, True) if finished else (limit, False)
        best = min(best, seconds) if finished else best
    return results, own, model.method_


def time_methods(seeds, path):
    for seed in seeds:
        drawn = draw(seed)
        problem = stated(drawn)
        with team(None):
            parameters = problem.intercept_alone() + 1e-9
            one_pass = seconds_of(lambda p=problem, at=parameters: p.evaluate(at), 0.02)[0]
        with path.open("a") as file:
            print(
                json.dumps({"seed": seed, "pass": one_pass, "methods": race(drawn)[0]}), file=file
            )


class Recorder(cost_model.Profile):
    def expected(self, method, step):
        self.recorded = step, self.terms(step)
        return step


def fit_pass_times(problems, records):
    """Each constant's term is the cost with that constant at 1, and the others at 0."""
    names, zeros = fitted.StepTimes._fields[:8], fitted.StepTimes(*[0.0] * 13)
    table = []
    for name in names:
        cost_model.STEP_TIMES = zeros._replace(**{name: 1.0})
        table.append([cost_model.pass_cost(problem.rows) for problem in problems])
    nanoseconds = 1e9 * np.array([record["pass"] for record in records])
    values = nnls(np.transpose(table) / nanoseconds[:, None], np.ones(len(records)))[0]
    cost_model.STEP_TIMES = fitted.STEP_TIMES
    return dict(zip(names, values.round(3).tolist(), strict=True))


def fit_step_counts(problems, records):
    samples = defaultdict(list)
    for problem, record in zip(problems, records, strict=True):
        best = min((s for s, finished in record["methods"].values() if finished), default=LONGEST)
        profile = Recorder(problem)
        for method in (each for each in METHODS if each.name in record["methods"]):
            profile.recorded, (seconds, finished) = None, record["methods"][method.name]
            method.cost(profile)
            if profile.recorded:
                step, terms = profile.recorded
                row = np.log(1e9 * seconds / step), finished, (best / seconds) ** 0.3, *terms
                samples[method.name, problem.loss.name].append(row)
    fitted = {}
    for key, rows in sorted(samples.items()):
        steps, finished, importance, *terms = np.transpose(rows)

        def errors(weights, steps=steps, finished=finished, importance=importance, terms=terms):
            over = weights @ np.array(terms) - steps - 0.3 * (1 - finished)
            over = np.where(finished, over, np.minimum(over, 0))  # it would have taken longer
            return np.r_[importance * over, RIDGE * weights[1:] * 3]

        result = least_squares(errors, np.zeros(len(terms)), loss="soft_l1", f_scale=0.4)
        fitted[key] = result.x.round(3).tolist()
        print(f"{key}: {len(rows)} timings, off by {np.exp(np.median(abs(result.fun))):.2f}x")
    return fitted


def fit(path):
    records = [json.loads(line) for line in path.read_text().splitlines()]
    problems = [stated(draw(record["seed"])) for record in records]
    print("a pass:", fit_pass_times(problems, records))
    table = ""
    for key, weights in fit_step_counts(problems, records).items():
        numbers = fill(", ".join(map(str, weights)), 70).replace("\n", "\n" + 19 * " ")
        table += f"    {key}:\n        StepCounts({numbers}),\n"
    source = Path(fitted.__file__)
    head = source.read_text().partition("STEP_COUNTS =")[0]
    source.write_text(f"{head}STEP_COUNTS = {{\n{table}}}  # fmt: skip\n")


def check(seeds):
    ratios = []
    for seed in seeds:
        results, own, method = race(drawn := draw(seed))
        finished = {name: seconds for name, (seconds, done) in results.items() if done}
        ratios.append(own / min(finished.values(), default=own))
        if ratios[-1] > 1.3:
            print(f"{seed} {drawn}: {method} {ratios[-1]:.2f}x {min(finished, key=finished.get)}")
    share, mean = np.mean(np.array(ratios) <= 1.3), np.exp(np.log(ratios).mean())
    print(
        f"within 1.3x of the best method on {share:.1%}; mean {mean:.2f}x; worst {max(ratios):.1f}x"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("task", choices=["time", "fit", "check"])
    parser.add_argument(
        "arguments", nargs="+", help="the first seed and the last plus one, or a file"
    )
    parser.add_argument("--into", type=Path, default=Path("timings.jsonl"))
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    if given.task == "fit":
        fit(Path(*given.arguments))
    elif given.task == "time":
        time_methods(range(*map(int, given.arguments)), given.into)
    else:
        check(range(*map(int, given.arguments)))


if __name__ == "__main__":
    main()
