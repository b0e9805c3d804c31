"""A confusion matrix's figures, by the names that remote sensing gives them."""

from typing import Any

import numpy as np

from separatrix.tables.training.evaluation import measure_confusion

TITLES = {
    "overall_accuracy": "Overall accuracy",
    "average_accuracy": "Average accuracy",
    "kappa": "Kappa",
}


def accuracies(confusion: np.ndarray, classes: np.ndarray, names: list[str]) -> dict[str, Any]:
    """Ready for JSON. A figure that these pixels leave undefined is None."""
    results = measure_confusion(confusion, classes)
    by_class = [
        {
            "label": each["label"],
            "name": name,
            "pixels": each["rows"],
            "producers_accuracy": each["recall"],
            "users_accuracy": each["precision"],
        }
        for each, name in zip(results["classes"], names, strict=True)
    ]
    return {
        "pixels": results["rows"],
        "overall_accuracy": results["accuracy"],
        "average_accuracy": results["balanced_accuracy"],
        "kappa": results["kappa"],
        "classes": by_class,
        "confusion_matrix": results["confusion_matrix"],
    }


def class_table(results: dict[str, Any]) -> list[list[str]]:
    """A heading and a line for each class, with its share of the map if the results have one."""
    is_mapped, has_area = "mapped_pixels" in results, results.get("hectares") is not None
    table = [["", "labelled", "producer's", "user's"]]
    table[0] += ["mapped", "share"] * is_mapped + ["hectares"] * has_area
    for each in results["classes"]:
        rates = (figure(each[rate]) for rate in ("producers_accuracy", "users_accuracy"))
        table.append([each["name"], f"{each['pixels']:,}", *rates])
        if is_mapped:
            share = each["mapped_pixels"] / results["mapped_pixels"]
            table[-1] += [f"{each['mapped_pixels']:,}", f"{share:.1%}"]
        if has_area:
            digits = 2 if results["hectares"] >= 10 else 6
            table[-1].append(f"{each['hectares']:,.{digits}f}")
    return table


def figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.4f}"
