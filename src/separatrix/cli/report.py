"""separatrix report"""

import os
from argparse import Namespace
from dataclasses import replace
from importlib.util import find_spec

from separatrix.cli.inspect import facts_about
from separatrix.cli.paths import check_output, data_paths, writing
from separatrix.cli.scored_rows import score_file
from separatrix.io.model_file.predictors import predictor_of
from separatrix.io.model_file.saving import load, read_saved
from separatrix.io.model_file.scalers import is_pipeline
from separatrix.io.readers import STANDARD_INPUT


def run(arguments: Namespace) -> None:
    if not find_spec("matplotlib"):
        raise ValueError('This needs Matplotlib: pip install "separatrix[plot]"')
    from separatrix.report.effects import Sample
    from separatrix.report.material import Material
    from separatrix.report.page import write_report

    check_output(arguments.output, *data_paths(arguments), arguments.model)
    model, predictor = load(arguments.model), predictor_of(read_saved(arguments.model))
    model = getattr(model, "table_", model)  # a scene's model, on a table of pixels
    if is_pipeline(model):
        raise ValueError("report takes no pipeline. A table model scales the columns by itself.")
    predictor, sample = replace(predictor, target=arguments.target or predictor.target), Sample()
    outcomes, unscored = score_file(predictor, arguments, sample.add)
    # The page is for passing on, so it names the file without its folders.
    name = "the data" if arguments.data == STANDARD_INPUT else os.path.basename(arguments.data)
    facts, n_unscored = facts_about(model), sum(unscored.values())
    page = write_report(Material(model, facts, predictor, outcomes, n_unscored, sample, name))
    with writing(arguments.output) as output:
        output.write(page.encode(errors="backslashreplace"))
