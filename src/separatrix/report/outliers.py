"""The report's sections on a one-class model's results."""

from functools import partial
from typing import Any

from separatrix.models.summary import MOST_LINES
from separatrix.plot.style import colour
from separatrix.report import html
from separatrix.report.charts import MEDIUM, draw_histogram, picture
from separatrix.report.material import Material
from separatrix.tables.cells.table import counted
from separatrix.tables.training.outliers import BY_LABEL, Flags, label_line


def sections(material: Material, flags: Flags) -> list[str]:
    results = flags.measure()
    words = (
        f"Of {counted(results['rows'], 'row')} of {material.data_name}, the model finds "
        f"{results['outliers']:,} unlike those that it was trained on."
    )
    tiles = [("Outliers", f"{results['outliers']:,}"), ("Share", f"{results['outlier_share']:.1%}")]
    if results["roc_auc"] is not None:
        tiles.append((f"ROC AUC for {results['outlier_label']}", f"{results['roc_auc']:.3f}"))
    caption = "Rows left of the line are outliers. The lower the score, the more unusual the row."
    by_label = list(map(label_line, results["classes"][:MOST_LINES]))
    return [
        html.paragraph(words) + material.caution(results["rows"]) + html.tiles(tiles),
        html.section("The scores", picture(partial(_draw, flags), "The scores", caption, MEDIUM)),
        html.section("Outliers by label", html.table(BY_LABEL, by_label) if by_label else ""),
    ]


def _draw(flags: Flags, ax: Any) -> None:
    for bar in draw_histogram(flags.scores, flags.copies, ax):
        if bar.get_x() + bar.get_width() / 2 < 0:
            bar.set_facecolor(colour(1))
    ax.set(xlabel="score")
