"""train, predict, evaluate and report, when the data is a scene."""

import json
import os
import time
from argparse import Namespace
from importlib.util import find_spec
from typing import Any

import separatrix
from separatrix.cli import inspect
from separatrix.cli.estimators import estimator_of, naming_options
from separatrix.cli.paths import STANDARD_OUTPUT, check_output, writing
from separatrix.cli.terminal import note, progress_bar, say, say_beside, say_table, share_bar
from separatrix.cli.train import WITHOUT_CLASSES, forget_training
from separatrix.io.model_file.saving import load, save
from separatrix.scenes.accuracy import TITLES, class_table, figure
from separatrix.scenes.assessment import Assessment
from separatrix.scenes.bands import open_scene
from separatrix.scenes.labels import label_files
from separatrix.scenes.names import raster_paths
from separatrix.tables.cells.table import counted


def train(arguments: Namespace) -> None:
    start = time.perf_counter()
    if arguments.output == STANDARD_OUTPUT:
        raise ValueError("train prints its report on standard output, so -o needs a file.")
    if arguments.model in WITHOUT_CLASSES:
        raise ValueError(f"A scene's map needs classes, and --model {arguments.model} has none.")
    _check_output(arguments, *label_files(_labels(arguments)))
    same = ("max_pixels", "nodata", "unlabelled", "block", "buffer", "holdout", "balance")
    model = separatrix.SceneClassifier(
        estimator_of(arguments),
        **{name: getattr(arguments, name) for name in same},
        drop_bands=sorted(set(arguments.drop_bands)),
        scale=not arguments.no_scale,
        costs=dict(arguments.cost) or None,
        random_state=arguments.seed,
    )
    with progress_bar(), naming_options():
        model.fit(
            _paths(arguments), arguments.labels, field=arguments.target, layer=arguments.layer
        )
    forget_training(model.table_.estimator_)
    save(model, arguments.output)
    describe(model)
    say(f"Saved {arguments.output} in {time.perf_counter() - start:.2f} s.")


def predict(arguments: Namespace) -> None:
    start, model = time.perf_counter(), _model(arguments)
    if arguments.extra == "scores":
        raise ValueError("A map has classes, and with --probabilities those. It has no scores.")
    _check_output(arguments, arguments.model)
    with share_bar("mapping") as progress:
        counts = model.write_map(
            _paths(arguments),
            arguments.output,
            probabilities=arguments.extra == "probabilities",
            min_probability=arguments.min_probability,
            progress=progress,
        )
    parts = [f"{counted(counts['classified'], 'pixel')} classified"]
    parts += [f"{counts['doubtful']:,} left in doubt"] * (arguments.min_probability is not None)
    parts += [f"{counts['no_data']:,} with no data"] * (counts["no_data"] > 0)
    say(f"Saved {arguments.output} in {time.perf_counter() - start:.2f} s: {', '.join(parts)}.")


def evaluate(arguments: Namespace) -> None:
    results = _assess(_model(arguments), arguments).results
    if arguments.json:
        print(json.dumps(results, indent=2))
        return
    say(f"{'Pixels scored:':<19}{results['pixels']:,}")
    for key, title in TITLES.items():
        say(f"{title + ':':<19}{figure(results[key])}")
    say("By class (the producer's and user's accuracy, and its area in the whole map):")
    say_table(class_table(results))
    say("Confusion matrix (a row for each true class, a column for each mapped one):")
    names = [each["name"] for each in results["classes"]]
    matrix = zip(names, results["confusion_matrix"], strict=True)
    say_table([["", *names], *([name, *row] for name, row in matrix)])


def report(arguments: Namespace) -> None:
    if not find_spec("matplotlib"):
        raise ValueError('This needs Matplotlib: pip install "separatrix[plot]"')
    from separatrix.report.scene import write_scene_report

    _check_output(arguments, arguments.model, *label_files(_labels(arguments)))
    assessment = _assess(model := _model(arguments), arguments)
    # The page is for passing on, so it names the files without their folders.
    scene, labels = (os.path.basename(path) for path in (_paths(arguments)[0], arguments.labels))
    page = write_scene_report(model, facts_about(model), assessment, scene, labels)
    with writing(arguments.output) as output:
        output.write(page.encode(errors="backslashreplace"))


def describe(model: Any) -> None:
    for name, value in facts_about(model):
        say_beside(f"{name + ':':<19}", value)


def facts_about(model: Any) -> list[tuple[str, str]]:
    """Those of its table model, but for the ones that a scene has in its own words."""
    counts = zip(model.class_names_, model.table_.class_counts_.tolist(), strict=True)
    own = {
        "Classes": [("Classes", ", ".join(f"{name} ({count:,})" for name, count in counts))],
        "Positive label": [],
        "Features": [("Bands", f"{model.table_.encoder_.width:,} of {len(model.band_names_):,}")],
        "Held-out accuracy": _held_out(model),
    }
    facts = inspect.facts_about(model.table_)
    return [fact for name, value in facts for fact in own.get(name, [(name, value)])]


def _held_out(model: Any) -> list[tuple[str, str]]:
    trial, is_tuned = model.held_out_, hasattr(model.table_.estimator_, "cv_results_")
    words = "not measured" + ": the labels lie in too few places" * bool(model.holdout)
    if trial is not None:
        overall, average, kappa = (figure(trial[key]) for key in TITLES)
        words = (
            f"{overall} (average {average}, kappa {kappa}) on {counted(trial['pixels'], 'pixel')}, "
            f"from {counted(trial['trials'], 'trial fit')} on other ground"
        )
    split = [("Split by", model.split_)] if model.holdout or is_tuned else []
    return [*split, ("Held-out accuracy", words)]


def _paths(arguments: Namespace) -> list[str]:
    return raster_paths([arguments.data, *arguments.more_data])


def _labels(arguments: Namespace) -> str:
    if arguments.labels is None:
        raise ValueError(f"{arguments.data} is a scene. Give its labels, as in --labels truth.tif.")
    return arguments.labels


def _check_output(arguments: Namespace, *others: str) -> None:
    with open_scene(_paths(arguments), None) as scene:  # an ENVI scene is two files
        check_output(arguments.output, *scene.files, *others)


def _model(arguments: Namespace) -> Any:
    if not isinstance(model := load(arguments.model), separatrix.SceneClassifier):
        raise ValueError(
            f"{arguments.data} is a scene, and {arguments.model} was not trained on one."
        )
    given = {name: getattr(arguments, name, None) for name in ("nodata", "unlabelled")}
    return model.set_params(**{name: value for name, value in given.items() if value is not None})


def _assess(model: Any, arguments: Namespace) -> Assessment:
    labels = _labels(arguments), arguments.target, arguments.layer
    with share_bar("mapping") as progress:
        assessment = model._assess(_paths(arguments), *labels, arguments.min_probability, progress)
    for remark in assessment.notes:
        note(remark)
    return assessment
