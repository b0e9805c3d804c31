"""What a report is written from."""

from typing import Any, NamedTuple

from separatrix.report import html
from separatrix.report.effects import Sample
from separatrix.tables.cells.table import counted
from separatrix.tables.columns.predictor import Predictor
from separatrix.tables.training.hold_out import HEADLINES


class Material(NamedTuple):
    model: Any
    facts: list[tuple[str, str]]  # about the model, as `inspect` gives them
    predictor: Predictor
    outcomes: Any  # `Outcomes`, `Residuals` or `Flags`, by the predictor's task
    n_unscored: int
    sample: Sample
    data_name: str

    def caution(self, n_rows: int) -> str:
        """For a model without classes, if the report's rows may be those of training."""
        if getattr(self.model, "n_rows_", None) != n_rows:
            return ""
        words = (
            "This file has as many rows as the model was trained on. If they are the same rows, "
            "the figures below flatter it."
        )
        (key, name, form), trial = HEADLINES[self.predictor.task], self.model.held_out_
        if trial and (figure := trial[f"{key}_without_copies"]) is not None:
            unseen = counted(trial["rows"] - trial["copies"], "row")
            words += f" On {unseen} that a trial fit had not seen, its {name} was {form(figure)}."
        return html.paragraph(words, "caution")
