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
from scipy.optimize import minimize, nnls
from scipy.special import softmax

from separatrix.compute.threads import team
from separatrix.control import forcing
from separatrix.estimators.linear.fit import Objective, rows_in_memory
from separatrix.linear import cost_model
from separatrix.linear.cost_model import fitted
from separatrix.linear.plan import METHODS

PATIENCE, LONGEST = 3.0, 4.0  # times the best so far, and seconds
OUTLYING, DOUBT = 0.4, 0.25  # as logarithms: an error that counts less, and a close call
CHOICE, RIDGE = 3.0, 0.7  # the weights of a slow choice, and of the weights' own size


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
        methods, *own = race(drawn)
        with path.open("a") as file:
            record = {"seed": seed, "pass": one_pass, "methods": methods, "own": own}
            print(json.dumps(record), file=file)


class Recorder(cost_model.Profile):
    def expected(self, method, step):
        self.recorded = step, self.terms(step)
        return step


def pass_cost_terms(rows):
    """Each constant's term is the cost with that constant at 1, and the others at 0."""
    zeros, terms = fitted.StepTimes(*[0.0] * 13), []
    for name in fitted.StepTimes._fields[:8]:
        cost_model.STEP_TIMES = zeros._replace(**{name: 1.0})
        terms.append(cost_model.pass_cost(rows))
    cost_model.STEP_TIMES = fitted.STEP_TIMES
    return np.array(terms)


def outcomes(problem, record):
    """Each fitted method's log step cost, log time, whether it finished, and terms."""
    profile, found = Recorder(problem), {}
    for method in (each for each in METHODS if each.supports(problem)):
        profile.recorded = None
        method.cost(profile)
        if profile.recorded:
            seconds, finished = record["methods"].get(method.name, (30 * LONGEST, False))
            step, terms = profile.recorded
            log_time = np.log(1e9 * seconds) + 0.3 * (not finished)  # it would have taken longer
            found[method.name] = np.log(step), log_time, finished, *terms
    return found


def fit_step_counts(races):
    """One loss's weights. They should foretell the times, and above all lead to a quick choice."""
    names = sorted(set().union(*races))
    absent = [0.0] * (3 + len(fitted.StepCounts._fields))
    table = np.array([[each.get(name, absent) for name in names] for each in races])
    steps, times, finished, terms = *table.transpose(2, 0, 1)[:3], table[:, :, 3:]
    can_run = terms[:, :, 0] > 0
    regrets = (times - np.where(can_run, times, np.inf).min(axis=1, keepdims=True)).clip(0, 2)
    importance = np.exp(-0.3 * regrets) * can_run

    def objective(flat):
        weights = flat.reshape(len(names), -1)
        expected, slopes = (
            steps + (terms * weights).sum(axis=2),
            weights * (np.arange(len(absent) - 3) > 0),
        )
        over = importance * np.where(finished, expected - times, np.minimum(expected - times, 0))
        softened = np.hypot(1, over / OUTLYING)
        chances = softmax(np.where(can_run, -expected / DOUBT, -np.inf), axis=1)
        regret = (chances * regrets).sum(axis=1, keepdims=True)
        value = OUTLYING**2 * softened.sum() + CHOICE * regret.sum() + RIDGE / 2 * (slopes**2).sum()
        by_cost = importance * over / softened - CHOICE * chances * (regrets - regret) / DOUBT
        return value, (np.einsum("pm,pmt->mt", by_cost, terms) + RIDGE * slopes).ravel()

    found = minimize(objective, np.zeros(terms[0].size), jac=True, method="BFGS").x
    return dict(zip(names, found.reshape(len(names), -1).round(3).tolist(), strict=True))


def fit(path):
    records = [json.loads(line) for line in path.read_text().splitlines()]
    races, pass_terms = defaultdict(list), []
    for record in records:
        problem = stated(draw(record["seed"]))
        pass_terms.append(pass_cost_terms(problem.rows) / (1e9 * record["pass"]))
        found = outcomes(problem, record)
        if any(finished for _, _, finished, *_ in found.values()):
            races[problem.loss.name].append(found)
    pass_times = nnls(np.array(pass_terms), np.ones(len(records)))[0].round(3).tolist()
    print("a pass:", dict(zip(fitted.StepTimes._fields, pass_times, strict=False)))
    table = ""
    for loss in sorted(races):
        for name, weights in fit_step_counts(races[loss]).items():
            numbers = fill(", ".join(map(str, weights)), 70).replace("\n", "\n" + 19 * " ")
            table += f"    {name, loss}:\n        StepCounts({numbers}),\n"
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
