"""From columns to features, and the estimator that trains from a data frame."""

import pickle
from functools import reduce
from operator import add

import numpy as np
import pandas as pd
import polars as pl
import pytest
from commands import PENGUINS, loans, real_data, run
from sklearn.dummy import DummyClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV

import separatrix
from separatrix import TableClassifier
from separatrix.tables.cells.frames import as_rows
from separatrix.tables.cells.reading import Reading
from separatrix.tables.columns.encoder import Encoder
from separatrix.tables.columns.kinds import Style
from separatrix.tables.columns.planning import Roles, plan_columns


def treatment(cells, name="x", **options):
    n = len(cells)
    frame = {name: cells, "other": np.sin(np.arange(n))}
    return dict(TableClassifier(**options).fit(frame, np.arange(n) % 2).encoder_.describe())[name]


@pytest.mark.parametrize(
    ("cells", "name", "expected"),
    [
        (list(range(1, 41)), "x", "left out: an identifier"),
        (list(range(500, 900, 10)), "CustomerId", "left out: an identifier"),
        (list(range(40, 0, -1)), "__index_level_0__", "left out: an identifier"),
        (list(range(10)) * 4, "__null_dask_index__", "left out: an identifier"),
        (list(range(1980, 2020)), "year", "number"),
        (list(range(500, 900, 10)), "paid", "number"),
        ([f"u{n}" for n in range(40)], "x", "left out: an identifier"),
        ([f"a b c d e {n // 2 if n < 20 else n}" for n in range(40)], "x", "left out: free text"),
        ([0.1] * 40, "x", "left out: the same in every row"),
        (["", "NA"] * 20, "x", "left out: empty"),
        ([1.0, None] * 20, "x", "20 missing, filled and flagged"),
        (["0", "1", "2", "3+"] * 10, "x", "it mixes numbers with words such as '3+'"),
        ([f"${n},000.50" for n in range(1, 41)], "x", "number in $"),
        ([f"{n}.5 mm" for n in range(40)], "x", "number in mm"),
        (["AA", "Aa", "aa", "aa"] * 10, "x", "categories: 'AA', 'Aa', 'aa'"),
        (["red", "Red", "blue", "red"] * 10, "x", "'Red' counts as 'red'"),
        (["a", "b"] * 300 + ["c", "d"], "x", "2 rare levels pooled"),
        (["02134", "90210"] * 20, "x", "categories: '02134', '90210'"),
        (np.arange(40).astype("m8[h]"), "x", "number in s"),
        ([[1, 2]] * 40, "x", "left out: its type"),
        ([True, False] * 20, "x", "categories: 'false', 'true'"),
    ],
)
def test_what_becomes_of_a_column(cells, name, expected):
    assert expected in treatment(cells, name)


def test_a_stray_word_never_makes_categories():
    for cells in ([*map(str, range(99)), "oops"], [*map(str, range(80)), *["oops"] * 20]):
        with pytest.raises(ValueError, match=r"Row \d+, column 'x': 'oops' is not a number"):
            treatment(cells)
        assert "missing, filled" in treatment(cells, missing=["oops"], numeric="x")
        assert "categories" in treatment(cells, categorical="x")


def test_features_match_a_calculation_by_hand():
    frame = {"n": [1e9 + 1, 1e9 + 3, None, 1e9 + 2], "c": ["b", "a", "b", None]}
    model = TableClassifier().fit(frame, [0, 1, 0, 1])
    unit = 1.5**0.5
    names = ["n", "n is missing", "c=a", "c=b", "c=(missing)"]
    expected = [[-unit, 0, 0, 1, 0], [unit, 0, 1, 0, 0], [0, 1, 0, 1, 0], [0, 0, 0, 0, 1]]
    assert model.get_feature_names_out().tolist() == names
    np.testing.assert_allclose(model.features(frame), expected)
    unscaled = TableClassifier(scale=False).fit(frame, [0, 1, 0, 1]).features(frame)
    assert (unscaled[:, 0] - 1e9).tolist() == [1, 3, 2, 2]


def test_tfidf_matches_scikit_learns_beside_other_columns():
    rng = np.random.default_rng(0)
    words = [f"Word{n}" for n in range(300)]
    texts = [", ".join(rng.choice(words, rng.integers(9))) for _ in range(200)]
    frame = {"text": texts, "n": rng.normal(size=200), "c": rng.choice(words[:90], 200)}
    model = TableClassifier(text="text").fit(frame, np.arange(200) % 2)
    peer = TfidfVectorizer(min_df=2, sublinear_tf=True).fit(texts)
    later = ["word1 WORD1 word2 unknown", "", "unknown"]
    features = model.features({"text": later, "n": [0, 0, 0], "c": ["Word1"] * 3}).toarray()
    width = len(peer.vocabulary_)
    np.testing.assert_allclose(features[:, :width], peer.transform(later).toarray())
    np.testing.assert_allclose(features[:, width], -frame["n"].mean() / frame["n"].std())
    assert features[:, width + 1 :].sum(axis=1).tolist() == [1, 1, 1]


def test_tallies_of_batches_add_up_to_the_whole():
    table, reading = as_rows(loans().with_columns(words="region")), Reading()
    plan = Encoder(plan_columns(table, Roles(text=["words"]), {}, reading))
    weights = np.random.default_rng(0).random(len(table))

    def features(*cuts):
        batches = np.split(np.arange(len(table)), cuts)
        tallies = [
            plan.tally(plan.parse(table.take(b), reading), len(b), weights[b]) for b in batches
        ]
        encoder = plan.learnt(reduce(add, tallies), reading, Style())
        return encoder.transform(table, reading).toarray()

    np.testing.assert_allclose(features(0, 5, 6, 90), features(), atol=1e-12)


def test_pandas_polars_and_the_command_line_agree(tmp_path):
    run("train", PENGUINS, "--target", "species", "-o", tmp_path / "model")
    expected = run("predict", tmp_path / "model", PENGUINS).frame()
    frame = pd.read_csv(PENGUINS)
    frames = [frame, frame.astype(object), frame.convert_dtypes(), frame.iloc[:, ::-1]]
    frames += [frame.astype({"sex": "category"}), pl.read_csv(PENGUINS, null_values="NA")]
    for each in frames:
        for model in (separatrix.load(tmp_path / "model"), TableClassifier().fit(each, "species")):
            assert model.predict(each).tolist() == expected["prediction"].to_list()
            np.testing.assert_allclose(model.predict_proba(each), expected[:, 1:], atol=1e-4)


def test_a_label_inside_the_frame_is_no_feature():
    frame = pd.read_csv(PENGUINS)
    model = TableClassifier().fit(frame, frame["species"])
    assert not any("species" in name for name in model.get_feature_names_out())


def test_search_and_pickling():
    frame = pd.read_csv(PENGUINS)
    model = TableClassifier(separatrix.LinearSVC())
    search = GridSearchCV(model, {"estimator__C": [1e-6, 1.0]}, cv=3).fit(
        frame, frame.pop("species")
    )
    assert search.best_params_ == {"estimator__C": 1.0} and search.best_score_ > 0.9
    assert not hasattr(search, "predict_proba")
    assert (pickle.loads(pickle.dumps(search)).predict(frame) == search.predict(frame)).all()


def test_weights_equal_repeated_rows():
    frame = loans().with_columns(w=np.arange(200) % 3)
    with pytest.warns(UserWarning, match="Left out 67 rows with a weight of 0"):
        weighted = TableClassifier(weight="w").fit(frame, "late")
    repeated = TableClassifier(drop="w").fit(frame[np.repeat(np.arange(200), frame["w"])], "late")
    later = frame.drop("w").drop_nulls()
    np.testing.assert_allclose(
        weighted.predict_proba(later), repeated.predict_proba(later), atol=2e-3
    )


def test_unseen_categories_are_counted_and_rare_ones_are_not_stored(tmp_path):
    frame = {"c": ["a", "b"] * 300 + ["Zebedee"]}
    model = TableClassifier().fit(frame, np.arange(601) % 2)
    with pytest.warns(UserWarning, match="'c': 3 rows with a category that training never saw or"):
        scores = model.decision_function({"c": ["new", "new", "Zebedee", " a ", "a"]})
    assert scores[0] == scores[2] and scores[3] == scores[4]
    separatrix.save(model, tmp_path / "model")
    assert b"ebedee" not in (tmp_path / "model").read_bytes()


@pytest.mark.parametrize("C", [1.0, np.inf])
def test_coefficients_in_the_files_units_give_the_scores(C):
    frame = loans().drop_nulls()
    model = TableClassifier(separatrix.LogisticRegression(C=C)).fit(frame, "late")
    terms = model.coefficients()
    scores = terms.pop("(intercept)") + np.zeros(len(frame))
    for term, coefficient in terms.items():
        name, _, level = term.removesuffix(" (against north)").partition("=")
        scores += (
            coefficient * (frame[name] == level if level else frame[name].to_physical()).to_numpy()
        )
    np.testing.assert_allclose(scores, model.decision_function(frame), atol=1e-9)


def test_the_published_admissions_coefficients():
    frame = pd.read_csv(real_data("ucla_admissions.csv"))
    model = TableClassifier(separatrix.LogisticRegression(C=np.inf), categorical="rank")
    published = [-3.98998, 0.00226, 0.80404, -0.67544, -1.34020, -1.55146]
    coefficients = list(model.fit(frame, "admit").coefficients().values())
    np.testing.assert_allclose(coefficients, published, atol=1e-4)


def rare_positives(n=4000):
    rng = np.random.default_rng(0)
    x = rng.normal(size=n)
    return {"x": x}, (2 * x - 4 + rng.logistic(size=n) > 0).astype(int)


def test_balance_and_costs_move_the_threshold_and_leave_the_probabilities():
    frame, y = rare_positives()
    plain = TableClassifier().fit(frame, y).predict_proba(frame)[:, 1]
    assert plain.mean() == pytest.approx(y.mean(), abs=1e-3)
    for options, threshold in (({"balance": True}, y.mean()), ({"costs": {1: 4}}, 0.2)):
        model = TableClassifier(**options).fit(frame, y)
        assert model.threshold_ == pytest.approx(threshold)
        np.testing.assert_array_equal(model.predict_proba(frame)[:, 1], plain)
        np.testing.assert_array_equal(model.predict(frame), plain >= threshold)
        np.testing.assert_array_equal(model.predict(frame), model.decision_function(frame) >= 0)


def test_without_probabilities_balance_weights_the_classes():
    frame, y = rare_positives()
    ours = TableClassifier(separatrix.LinearSVC(), balance=True, scale=False).fit(frame, y)
    direct = separatrix.LinearSVC(class_weight="balanced").fit(frame["x"][:, None], y)
    np.testing.assert_allclose(ours.estimator_.coef_, direct.coef_, rtol=1e-4)


def test_the_held_out_score_is_honest_where_the_model_only_memorises():
    rng = np.random.default_rng(0)
    frame, y = {"t": [f"w{n} shared" for n in range(100)]}, rng.permutation(100) % 2
    model = TableClassifier(separatrix.LogisticRegression(C=100), text="t", holdout=0.4).fit(
        frame, y
    )
    assert model.score(frame, y) == 1
    assert model.held_out_["accuracy"] == 0.5 and model.held_out_["rows"] == 40


@pytest.mark.parametrize("labels", [np.arange(30), np.arange(200_000) / 7, np.arange(9000) // 3])
def test_labels_that_hardly_repeat_are_refused(labels):
    with pytest.raises(ValueError, match="looks like an identifier or a measurement"):
        TableClassifier().fit({"x": np.sin(labels), "y": labels}, "y")


def test_a_measurement_is_no_label():
    with pytest.raises(ValueError, match=r"164 different numbers, such as '32\.1'"):
        TableClassifier().fit(pd.read_csv(PENGUINS), "bill_length_mm")


def test_separation_is_reported_by_the_columns_names():
    frame = loans().drop_nulls().with_columns(fined=pl.col("late") == "yes")
    with pytest.warns(separatrix.SeparationWarning, match="'fined=true'") as caught:
        TableClassifier(separatrix.LogisticRegression(C=np.inf), holdout=0.2).fit(frame, "late")
    assert len(caught) == 1


@pytest.mark.parametrize("labels", [["0", "1"], [" a", " b"], [0.0, 1.0], [False, True], [3, 10]])
def test_labels_from_python_come_back_as_they_were(labels):
    frame = pd.DataFrame({"x": [0.0, 1.0] * 5, "y": labels * 5})
    model = TableClassifier().fit(frame, "y")
    assert model.predict(frame).tolist() == labels * 5 and model.score(frame, "y") == 1


def test_pandas_own_types():
    moments = pd.Series(pd.date_range("2024-01-01", periods=40, tz="Europe/Paris"))
    assert "date" in treatment(moments) and "date" in treatment(moments.dt.date)
    ranks = pd.Series([1, 2, None, 3] * 10, dtype="Int64")
    assert treatment(ranks.astype("category")) == "categories: '1', '2', '3'; 10 missing, flagged"
    assert treatment(ranks) == "number, standardised; 10 missing, filled and flagged"


@pytest.mark.parametrize("form", ["polars", "pandas", "numpy"])
def test_labels_may_be_a_table_of_one_column(form):
    frame = loans()
    y = frame.select("late")
    if form == "numpy":  # which has no name, by which to keep the label out of the features
        frame, y = frame.drop("late"), y.to_numpy()
    elif form == "pandas":
        y = pd.DataFrame({"late": y["late"].to_list()})
    model = TableClassifier().fit(frame, y)
    assert model.score(frame, y) == TableClassifier().fit(loans(), "late").score(loans(), "late")
    assert model.feature_names_in_.tolist() == loans().drop("late").columns
    assert model.n_features_in_ == 5


def test_a_dict_of_values_is_one_row():
    frame = loans().select("region", "late")
    model = TableClassifier().fit(frame, "late")
    one = model.predict_proba({"region": frame["region"][0]})  # and not a row for each letter
    np.testing.assert_allclose(one, model.predict_proba(frame)[:1])


def test_the_bins_of_pandas_cut_are_categories():
    frame = pd.DataFrame({"age": pd.cut(np.arange(1, 61), [0, 20, 40, 60])})
    model = TableClassifier().fit(frame, np.arange(60) >= 40)
    assert "age=(40, 60] (against (0, 20])" in model.coefficients()


def test_misshapen_input_is_refused_with_its_cause():
    frame = loans()
    model = TableClassifier().fit(frame, "late")
    for call, message in [
        (lambda: model.score(frame, frame["late"][:1]), "200 rows and y has 1"),
        (lambda: model.score(frame, [None] * 200), "none can be scored"),
        (lambda: model.score(frame, frame.select("late", "limit")), "one column"),
        (lambda: model.predict({"limit": [1, 2], "region": "north"}), "single value 'north'"),
        (lambda: model.predict({"limit": [1, 2], "region": ["north"]}), "differ in length"),
        (lambda: model.predict(pd.Series(frame.row(0, named=True))), "got Series"),
        (lambda: model.predict(frame.with_columns(frame["limit"].alias("^a$"))), "Rename"),
        (lambda: TableClassifier(DummyClassifier()).fit(frame, "late"), "decision_function"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            call()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([1, pd.NA], [1, None]),
        (pd.NaT, [None]),
        (pd.Categorical([1, "1", "a"]), ["1", "1", "a"]),
        (pd.Categorical(pd.to_timedelta([1, None], unit="D")), ["P1D", None]),
    ],
)
def test_pandas_values_under_an_empty_name(cells, expected):
    assert as_rows({"": cells}).frame.to_dict(as_series=False) == {"": expected}


@pytest.mark.parametrize("classes", [[False, True], ["0", "1"], [3, 4]])
def test_categorical_labels_keep_their_type(classes):
    labels = pd.Series(classes * 10, dtype="category")
    model = TableClassifier().fit({"x": np.sin(np.arange(20))}, labels)
    assert list(map(repr, model.classes_.tolist())) == list(map(repr, classes))
