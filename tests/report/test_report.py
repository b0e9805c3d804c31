"""`separatrix report`: what the page holds, and that a browser shows users' text as text."""

import re
import shutil
import subprocess
import sys
from base64 import b64decode
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from commands import PENGUINS, homes, loans, refusal, run, write_libsvm

import separatrix
from separatrix.tables.training.lift import lift_by_decile

MARKUP = [
    "<script>document.title='ran'</script>",
    '"><img src=x onerror=alert(1)>',
    "$a_{b$ & 日本",
]


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text, self.pictures = set(), "", {}
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag == "img":
            kind, data = dict(attributes)["src"].split(",")
            assert kind == "data:image/svg+xml;base64"
            words = ElementTree.fromstring(b64decode(data)).iterfind(".//{*}text")
            self.pictures[dict(attributes)["alt"]] = ["".join(each.itertext()) for each in words]

    def handle_data(self, data):
        self.text += data + " "


def report(folder, data, *options, scored=None):
    if isinstance(data, pl.DataFrame):
        data.write_csv(folder / "data.csv")
        data = folder / "data.csv"
    run("train", data, "-o", folder / "model", *options)
    if scored is not None:
        scored.write_csv(data := folder / "scored.csv")
    run("report", folder / "model", data, "-o", folder / "report.html")
    return Page((folder / "report.html").read_text("utf-8"))


def marked_up():
    frame = loans().with_columns(
        pl.col("late").replace({"yes": MARKUP[0], "no": "_" + MARKUP[2]}),
        pl.col("region").replace({"north": MARKUP[1]}),
    )
    return frame.rename({"yearly_income": MARKUP[1], "change": MARKUP[2], "late": "</title><b>"})


RANKING = {"ROC curve", "Precision-recall curve", "The largest effects"}


@pytest.mark.parametrize(
    ("options", "more", "words"),
    [
        (["--tune"], {"Calibration", "The tuning scores"}, "It is proved that no model"),
        (["--firth"], {"Calibration"}, "odds ratio"),
        (["--model", "perceptron"], {"Calibration", "The loss curve"}, "no proof"),
        (["--model", "linear-svm"], set(), "no calibration to show"),
        (["--model", "svm", "--tune", "--folds", 2], {"The tuning scores"}, "column is shuffled"),
    ],
)
def test_each_model(options, more, words, tmp_path):
    page = report(tmp_path, PENGUINS, "--target", "species", "--holdout", 0, *options)
    assert page.pictures.keys() == RANKING | more
    assert words in page.text
    assert "the figures below flatter it" in page.text
    accuracy = re.search(r"Accuracy: +(\S+)", run("evaluate", tmp_path / "model", PENGUINS).out)[1]
    assert f"Accuracy {float(accuracy):.3f}" in page.text
    assert any("bill_length_mm" in name for name in page.pictures["The largest effects"])


def test_new_rows_get_no_caution_and_the_right_confusion_matrix(tmp_path):
    scored = loans(150, seed=1)
    page = report(tmp_path, loans(), "--target", "late", scored=scored)
    predicted = separatrix.load(tmp_path / "model").predict(scored)
    counts = [
        np.sum((scored["late"].to_numpy() == t) & (predicted == p))
        for t in ("no", "yes")
        for p in ("no", "yes")
    ]
    assert "no {} {} yes {} {}".format(*counts) in page.text
    assert "flatter it" not in page.text
    assert str(tmp_path) not in page.text


def test_rows_of_one_label(tmp_path):
    page = report(tmp_path, loans(), "--target", "late", scored=loans().filter(late="no")[:1])
    assert "nothing to rank" in page.text


def test_two_columns_of_a_libsvm_file_get_a_boundary(tmp_path):
    X = np.random.default_rng(0).normal(size=(80, 2))
    data = write_libsvm(tmp_path / "data", X, (X[:, 0] > X[:, 1] ** 2).astype(int))
    page = report(tmp_path, data, "--model", "svm")
    assert "support vector" in page.pictures["The decision boundary"]


def test_many_labels_and_words(tmp_path):
    labels = np.arange(400) % 40
    frame = pl.DataFrame({"note": [f"word{n // 2} and so on" for n in labels], "kind": labels})
    page = report(tmp_path, frame, "--target", "kind", "--text", "note")
    assert "commonest mistakes among the 40 labels" in page.text
    assert any("note:word" in name for name in page.pictures["The largest effects"])


def test_a_model_from_python(tmp_path):
    frame = loans().select("yearly_income", "limit", "late")
    model = separatrix.LogisticRegression(C=np.inf).fit(frame.drop("late"), frame["late"])
    separatrix.save(model, tmp_path / "model")
    frame.write_csv(tmp_path / "data.csv")
    output = run("report", tmp_path / "model", tmp_path / "data.csv", "--target", "late", "-o", "-")
    assert "yearly_income" in Page(output.out).pictures["The decision boundary"]


def assert_markup_is_text(page):
    assert not page.tags & {"script", "a", "link", "iframe"}
    assert all(name in page.text for name in MARKUP)
    effects = " ".join(page.pictures["The largest effects"])
    assert all(name in effects for name in MARKUP[1:])


def test_markup_stays_text(tmp_path):
    assert_markup_is_text(report(tmp_path, marked_up(), "--target", "</title><b>", "--firth"))


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_markup_stays_text_in_chromium(tmp_path):
    expected = report(tmp_path, marked_up(), "--target", "</title><b>", "--firth")
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    flags += [f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom"]
    command = ["chromium", *flags, (tmp_path / "report.html").as_uri()]
    shown = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
    assert "<title>Predicting &lt;/title&gt;&lt;b&gt;</title>" in shown
    assert Page(shown).pictures == expected.pictures
    assert_markup_is_text(Page(shown))


def test_failures_leave_no_page(tmp_path, monkeypatch):
    run("train", PENGUINS, "--target", "species", "-o", model := tmp_path / "model")
    loans().write_csv(other := tmp_path / "other.csv")
    assert "bill_length_mm" in refusal("report", model, other, "-o", tmp_path / "page")
    assert "overwrite" in refusal("report", model, PENGUINS, "-o", model)
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "separatrix[plot]" in refusal("report", model, PENGUINS, "-o", tmp_path / "page")
    assert not (tmp_path / "page").exists()


def rare_defaults():
    rng = np.random.default_rng(0)
    x = rng.normal(size=3000)
    return pl.DataFrame(
        {"x": x, "y": np.where(x - 3.3 + rng.logistic(size=3000) > 0, "bad", "good")}
    )


@pytest.mark.parametrize("model", ["logistic", "linear-svm"])
def test_a_model_with_costs_is_judged_by_them(model, tmp_path):
    frame = rare_defaults()
    page = report(tmp_path, frame, "--target", "y", "--cost", "bad=10", "--model", model)
    truth, said = frame["y"].to_numpy(), separatrix.load(tmp_path / "model").predict(frame)
    costs = np.where(truth == "bad", 10, 1)
    cost, constant = costs @ (truth != said), costs @ (truth != "good")
    assert (
        f"cost {cost:,}. The best constant rule, to always predict good, would cost {constant:,}"
        in page.text
    )
    assert (
        f"cuts the cost by {1 - cost / constant:.1%}" in page.text and "guessing" not in page.text
    )
    words = page.pictures["Precision-recall curve"]
    assert [word.split()[0] for word in words if "area" in word] == ["bad"]
    if model == "logistic":
        *ticks, _ = (w for w in page.pictures["Calibration"] if "probability" not in w)
        assert max(map(float, ticks)) < 0.4


def test_the_curves_are_of_the_positive_label(tmp_path):
    page = report(tmp_path, loans(), "--target", "late", "--positive", "no", "--firth")
    for name in ("ROC curve", "Precision-recall curve"):
        assert any(word.startswith("no (area 0.8") for word in page.pictures[name])
    assert "predicted probability of no" in page.pictures["Calibration"]
    assert "change in log odds towards no" in page.pictures["The largest effects"]
    assert "Log odds of no against yes" in page.text and "flatter it" in page.text


@pytest.mark.parametrize("kind", ["svr", "linear-svr"])
def test_a_regression(kind, tmp_path):
    frame = homes().rename({"price": MARKUP[2]})
    page = report(tmp_path, frame, "--target", MARKUP[2], "--model", kind)
    assert re.search(r"R² 0\.99\d+ RMSE [\d,]+ MAE", page.text) and "flatter" in page.text
    assert f"predicted {MARKUP[2]}" in page.pictures["Residuals"]
    assert any(word.startswith("area") for word in page.pictures["The largest effects"])


def test_lift_by_decile(tmp_path):
    page = report(tmp_path, frame := loans(), "--target", "late")
    scores = separatrix.load(tmp_path / "model").decision_function(frame)
    events = (frame["late"].to_numpy()[np.argsort(-scores)] == "yes").reshape(10, 20)
    for decile in (1, 4, 10):
        rate, so_far = events[decile - 1].mean(), events[:decile]
        lifts = f"{rate / events.mean():.2f} {so_far.mean() / events.mean():.2f}"
        assert f" {decile} {rate:.1%} {lifts} {so_far.sum() / events.sum():.1%} " in page.text


def test_rows_that_tie_show_no_lift():
    lift = lift_by_decile(np.arange(50) < 10, np.zeros(50), np.arange(50) % 2 + 1.0)
    np.testing.assert_allclose(lift.lift, 1)


def test_a_regression_on_one_row(tmp_path):
    page = report(tmp_path, homes(), "--target", "price", "--model", "svr", scored=homes(1, 1))
    assert "R² undefined" in page.text and "Residuals" in page.pictures


def test_one_class(tmp_path):
    page = report(tmp_path, loans(), "--model", "one-class", "--target", "late")
    assert "Outliers by label" in page.text and "score" in page.pictures["The scores"]
