"""A risk model from a messy CSV, with odds ratios that a colleague can read.

    python examples/risk_model.py [PICTURE]

The file has a title above its header, semicolons, amounts such as "12.500,00 €", dates with the day
first, several spellings of each category, missing incomes and a column of identifiers.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import polars as pl

from separatrix import LogisticRegression, TableClassifier

# Every cell is read as text. TableClassifier works out what each column holds.
path = Path(__file__).parent / "data" / "loans.csv"
loans = pl.read_csv(path, separator=";", skip_rows=2, infer_schema=False).drop_nulls("Defaulted")

# No penalty, so there are standard errors. Missing a default costs four times a false alarm.
model = TableClassifier(LogisticRegression(C=float("inf")), costs={"yes": 4}, holdout=0.25)
model.fit(loans, "Defaulted")
for column, treatment in model.encoder_.describe():
    print(f"{column:14}{treatment}")
print(f"\n{model.summary()}\n")
print(f"A loan is flagged from a risk of {model.threshold_:.0%}.")
print(f"Held-out balanced accuracy: {model.held_out_['balanced_accuracy']:.3f}")

# The table is per euro, year and day. The picture takes steps that mean more.
steps = {"Opened": (365, "a year later"), "Age": (10, "+10 years")}
steps |= dict.fromkeys(["Income", "Amount"], (10_000, "+10,000 €"))
figure, ax = plt.subplots(figsize=(7, 3.4), layout="constrained")
for row in pl.DataFrame(model.summary().to_dict())[1:].iter_rows(named=True):
    step, words = steps.get(row["term"], (1, ""))
    low, ratio, high = np.exp(step * np.array([row["ci_lower"], row["coef"], row["ci_upper"]]))
    name = f"{row['term']}, {words}" if words else row["term"]
    ax.errorbar(ratio, name, xerr=[[ratio - low], [high - ratio]], fmt="o", color="#0072B2")
ax.axvline(1, color="grey", linewidth=0.8)
ax.set(xscale="log", xlabel="odds ratio of a default, with its 95% interval", yinverted=True)
ax.set_xticks([0.25, 0.5, 1, 2, 4], ["0.25", "0.5", "1", "2", "4"])
ax.minorticks_off()
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "risk_model.png")
