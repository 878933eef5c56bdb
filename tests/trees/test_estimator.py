import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.tree
from hypothesis import given
from hypothesis import strategies as st
from layouts import generators, layouts
from scipy import sparse
from sklearn.ensemble import AdaBoostClassifier
from trees.brute_force import assert_same_tree, check_tree, costs, goes_left

import fastlin
from fastlin import DecisionTreeClassifier, DecisionTreeRegressor

BOTH = pytest.mark.parametrize("kind", [DecisionTreeClassifier, DecisionTreeRegressor])
EVERY_CRITERION = pytest.mark.parametrize(
    ("kind", "criterion"),
    [(DecisionTreeClassifier, name) for name in ("gini", "entropy", "misclassification")]
    + [(DecisionTreeRegressor, name) for name in ("squared_error", "poisson", "absolute_error")],
)


def problem(rng, rows=300, columns=6, classes=4):
    """Continuous and counted columns; y serves as labels and as a target."""
    x = rng.normal(size=(rows, columns)).astype(np.float32)
    x[:, ::2] = np.round(x[:, ::2] * 4)
    signal = x[:, 1] + x[:, 0] / 4 + np.sin(3 * x[:, -1]) + rng.normal(size=rows) / 2
    return x, signal.argsort().argsort() * classes // rows


def assert_same_splits(one, other):
    for name in ("children_left", "feature", "threshold", "missing_go_to_left", "categories"):
        np.testing.assert_array_equal(getattr(one.tree_, name), getattr(other.tree_, name))
    np.testing.assert_allclose(one.tree_.value, other.tree_.value, rtol=1e-12, atol=1e-12)


@BOTH
@pytest.mark.parametrize("copies", [1, 200])
@pytest.mark.parametrize(
    "pair",
    [
        (1.7e9, 1.7e9 + 30),
        (1e-9, 5e-9),
        (1e40, 2e40),
        (1.0, np.nextafter(1, 2)),
        (np.nextafter(1, 0), 1.0),
        (0.0, 5e-324),
        (-1.7e308, 1.7e308),
        (1.6e308, 1.7e308),
        (2**53 - 1, 2**53),
        (np.float32(1), np.nextafter(np.float32(1), np.float32(2))),
    ],
)
def test_any_two_values_are_told_apart(kind, pair, copies):
    x, y = np.array(pair * copies)[:, None], [0, 1] * copies
    model = kind().fit(x, y)
    assert model.predict(x).tolist() == y
    assert pair[0] <= model.tree_.threshold[0] < pair[1]


@pytest.mark.parametrize("copies", [1, 200])
def test_zeros_of_either_sign_and_all_nans_are_one_value(dtype, copies):
    for pair in ([0.0, -0.0], [np.nan, -np.nan]):
        x = np.array(pair * copies, dtype)[:, None]
        assert DecisionTreeClassifier().fit(x, [0, 1] * copies).get_n_leaves() == 1


@pytest.mark.parametrize("criterion", ["gini", "entropy", "misclassification"])
def test_xor(criterion):
    x, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    assert DecisionTreeClassifier(criterion=criterion).fit(x, y).predict(x).tolist() == y


def test_fashion_mnist(fashion):
    model = DecisionTreeClassifier(criterion="entropy", max_depth=10).fit(fashion.x_train, fashion.y_train)
    assert model.score(fashion.x_test, fashion.y_test) >= 0.80
    scaled = DecisionTreeClassifier(**model.get_params()).fit(
        fashion.x_train / np.float32(255), fashion.y_train
    )
    np.testing.assert_array_equal(scaled.tree_.feature, model.tree_.feature)
    np.testing.assert_array_equal(scaled.tree_.value, model.tree_.value)


@pytest.mark.parametrize("criterion", ["squared_error", "poisson", "absolute_error"])
@pytest.mark.parametrize("scale", [2.0**-700, 2.0**400])
def test_the_units_of_targets_and_weights_do_not_matter(rng, criterion, scale):
    (x, y), weights = problem(rng), rng.random(300)
    plain = DecisionTreeRegressor(criterion=criterion).fit(x, y, weights)
    scaled = DecisionTreeRegressor(criterion=criterion).fit(x, y * scale, weights * scale)
    np.testing.assert_array_equal(scaled.tree_.threshold, plain.tree_.threshold)
    np.testing.assert_array_equal(scaled.predict(x), plain.predict(x) * scale)


def test_an_offset_in_the_target_does_not_matter(rng):
    x, y = problem(rng)
    plain, shifted = DecisionTreeRegressor().fit(x, y), DecisionTreeRegressor().fit(x, y + 1e14)
    np.testing.assert_array_equal(shifted.tree_.threshold, plain.tree_.threshold)
    np.testing.assert_allclose(shifted.tree_.impurity, plain.tree_.impurity, rtol=1e-12)


@EVERY_CRITERION
def test_weights_of_any_size_still_give_pure_leaves(rng, kind, criterion):
    x, y = problem(rng)
    model = kind(criterion=criterion).fit(x, y + 1, 10 ** rng.uniform(-150, 150, len(y)))
    np.testing.assert_array_equal(model.predict(x), y + 1)
    assert np.isfinite(model.tree_.impurity).all()


@EVERY_CRITERION
@given(rng=generators, rows=st.sampled_from([12, 60, 300]))
def test_whole_weights_are_repeated_rows(kind, criterion, rng, rows):
    (x, y), weights = problem(rng, rows), rng.integers(4, size=rows)
    x[rng.random(x.shape) < 0.05] = np.nan
    weights[[y.tolist().index(label) for label in range(4)]] = 2
    options = {"criterion": criterion, "max_leaf_nodes": rng.choice([None, 9])}
    repeated = kind(**options).fit(x.repeat(weights, 0), y.repeat(weights))
    assert_same_splits(kind(**options).fit(x, y, weights), repeated)


def test_class_weights(rng):
    (x, y), weights = problem(rng), rng.integers(1, 4, 300)
    y = np.minimum(y, 2)
    for setting, by_class in [({0: 3}, np.array([3, 1, 1])), ("balanced", 1 / np.bincount(y, weights))]:
        model = DecisionTreeClassifier(class_weight=setting, max_depth=5).fit(x, y, weights)
        assert_same_splits(model, DecisionTreeClassifier(max_depth=5).fit(x, y, weights * by_class[y]))


def test_costs_change_decisions_but_not_probabilities():
    x, y = np.zeros((4, 1)), ["bad", "good", "good", "good"]
    model = DecisionTreeClassifier(cost_matrix=[[0, 5], [1, 0]]).fit(x, y)
    assert model.predict(x).tolist() == ["bad"] * 4
    assert model.predict_proba(x[:1]).tolist() == [[0.25, 0.75]]
    assert model.export_text() == "|--- class: bad\n"
    assert model.set_params(cost_matrix=[[0, 2], [1, 0]]).predict(x[:1]).tolist() == ["good"]
    with pytest.warns(UserWarning, match="count twice"):
        model.set_params(class_weight="balanced").fit(x, y)


@given(
    rng=generators,
    layout=layouts,
    dtype=st.sampled_from(list("?BbHhIiQqefd")),
    rows=st.sampled_from([9, 400]),
)
def test_any_layout_and_dtype(rng, layout, dtype, rows):
    x, y = problem(rng, rows, 20)
    x = abs(x * 5).astype(dtype)
    weights = rng.integers(1, 3, rows) * (np.arange(rows) != 3)
    options = {"max_features": rng.choice([None, 1, 12]), "random_state": 0}
    model = DecisionTreeClassifier(**options).fit(layout(x), y, weights)
    assert_same_tree(model, DecisionTreeClassifier(**options).fit(x.astype(float), y, weights))
    np.testing.assert_array_equal(model.apply(layout(x)), model.apply(x.astype(float)))


def test_a_column_that_reveals_its_many_values_late(rng):
    x = np.column_stack([np.arange(1500) // 3, rng.integers(3, size=1500), np.arange(1500) // 6])
    x[:1000, 0] = 0
    x = np.column_stack([np.where(np.arange(1500) < 900, 0, rng.normal(size=1500)), x])
    y = x[:, 0] + x[:, 2] + rng.normal(size=1500) / 4
    check_tree(DecisionTreeRegressor(max_depth=3).fit(x, y), x, y)


@EVERY_CRITERION
@pytest.mark.parametrize(
    "options",
    [{}, {"max_features": 2}, {"max_features": 20}, {"max_leaf_nodes": 40}, {"splitter": "random"}],
    ids=str,
)
@pytest.mark.usefixtures("restore_threads")
def test_same_bits_on_any_number_of_threads(rng, kind, criterion, options):
    x, y = problem(rng, 3000, 44)
    x[:, 3], x[::7, 5], x[:, 30:] = x[:, 1], np.nan, x[:, 30:] * (x[:, 30:] > 2)
    categorical = [2] * (criterion != "absolute_error")
    weights = rng.random(3000) if criterion in ("entropy", "poisson") else None
    models = []
    for threads in (1, 2, 3, 8):
        fastlin.set_num_threads(threads)
        model = kind(criterion=criterion, random_state=1, categorical_features=categorical, **options)
        models.append(model.fit(x, y, weights))
        assert_same_tree(models[0], models[-1])


@BOTH
@pytest.mark.parametrize("options", [{}, {"max_features": 5}, {"splitter": "random"}], ids=str)
@pytest.mark.usefixtures("restore_threads")
def test_sparse_input_gives_the_dense_tree(rng, kind, options):
    x, y = problem(rng, 2000, 300)
    x[:, 2:] *= rng.random((2000, 298)) < 0.06
    x[::9, 1] = np.nan
    dense = kind(random_state=0, **options).fit(x, y)
    for threads, form in [(1, sparse.csr_matrix), (3, sparse.csc_array)]:
        fastlin.set_num_threads(threads)
        assert_same_tree(kind(random_state=0, **options).fit(form(x), y), dense)
        np.testing.assert_array_equal(dense.apply(form(x)), dense.apply(x))


def test_sparse_duplicates_and_stored_zeros():
    x = sparse.csr_array(([1.0, 2, 0, 5, -1, 1], [7, 7, 7, 9, 7, 7], [0, 2, 4, 6, 6]), shape=(4, 40))
    model = DecisionTreeRegressor().fit(x, [1, 2, 3, 4])
    assert model.predict(x).tolist() == [1, 2, 3.5, 3.5]
    assert x.nnz == 6


def test_sparse_input_too_large_to_be_dense():
    rows = 200_000
    x = sparse.csr_array((np.ones(rows), np.arange(rows) % 2 * 999_999, np.arange(rows + 1)))
    assert DecisionTreeClassifier().fit(x, np.arange(rows) % 2).predict(x[:4]).tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize("columns", [4, 200])
def test_drawn_features(rng, columns):
    x, y = problem(rng, 400, columns)
    model = DecisionTreeRegressor(max_features=1, max_depth=1)
    roots = [model.set_params(random_state=seed).fit(x, y).tree_.feature[0] for seed in range(200)]
    assert np.bincount(np.array(roots) * 4 // columns).min() > 30
    alone = DecisionTreeRegressor(max_depth=1).fit(x[:, roots[-1:]], y)
    assert model.tree_.threshold[0] == alone.tree_.threshold[0]
    x[:, 2:] = 0
    assert model.set_params(max_depth=None).fit(x, y).score(x, y) == 1


@EVERY_CRITERION
def test_random_splits(rng, kind, criterion):
    x, y = problem(rng)
    x[::5, 0] = np.nan
    options = {"criterion": criterion, "splitter": "random"}
    model = kind(**options, random_state=0, categorical_features=[2] * (criterion != "absolute_error"))
    np.testing.assert_array_equal(model.fit(x, y + 1).predict(x), y + 1)
    counts = np.asarray(model.decision_path(x).sum(0)).ravel()
    np.testing.assert_array_equal(counts, model.tree_.n_node_samples)
    fits = [kind(**options, random_state=seed).fit([[10], [11], [20]], [1, 2, 3]) for seed in range(200)]
    assert np.histogram([fit.tree_.threshold[0] for fit in fits], 4, (10, 20))[0].min() > 30


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"criterion": "poisson"},
        {"criterion": "absolute_error"},
        {"max_leaf_nodes": 30},
        {"splitter": "random"},
    ],
    ids=str,
)
def test_monotonic_regression(rng, options):
    x, y = problem(rng, 600)
    model = DecisionTreeRegressor(monotonic_cst=[1, 1, -1, 0, 0, -1], random_state=0, **options).fit(x, y)
    assert model.score(x, y) > 0.3
    for column, sign in enumerate(model.monotonic_cst):
        moved = x + sign * rng.exponential(size=(600, 1)) * (np.arange(6) == column)
        assert (model.predict(moved) >= model.predict(x)).all()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("DecisionTreeRegressor", {"max_leaf_nodes": 25}),
        ("DecisionTreeRegressor", {"ccp_alpha": 0.01}),
        ("DecisionTreeRegressor", {"monotonic_cst": [1, 1, -1, 0, 0, -1]}),
        ("DecisionTreeRegressor", {"criterion": "poisson", "min_impurity_decrease": 0.002}),
        ("DecisionTreeRegressor", {"criterion": "absolute_error", "max_depth": 3}),
        ("DecisionTreeClassifier", {"max_leaf_nodes": 8, "criterion": "entropy"}),
        ("DecisionTreeClassifier", {"max_depth": 4, "monotonic_cst": [1, 1, -1, 0, 0, -1]}),
        ("DecisionTreeClassifier", {"min_impurity_decrease": 0.01, "criterion": "log_loss"}),
    ],
    ids=str,
)
def test_agrees_with_scikit_learn_where_nothing_ties(rng, name, options):
    (x, y), weights = problem(rng, 500, classes=2), rng.random(500)
    y = y if name.endswith("Classifier") else y + rng.random(500)
    ours, theirs = (
        getattr(library, name)(min_samples_leaf=0.02, **options).fit(x, y, weights)
        for library in (fastlin, sklearn.tree)
    )
    assert (ours.get_n_leaves(), ours.get_depth()) == (theirs.get_n_leaves(), theirs.get_depth())
    np.testing.assert_allclose(ours.tree_.predict(x), theirs.tree_.predict(x), atol=1e-12)
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-12)
    assert ours.export_text(max_depth=2, spacing=2) == sklearn.tree.export_text(
        theirs, max_depth=2, spacing=2
    )
    assert ours.export_text(decimals=3) == sklearn.tree.export_text(theirs, decimals=3)
    if "max_leaf_nodes" not in options:
        assert (ours.decision_path(x) != theirs.decision_path(x)).nnz == 0
    if "monotonic_cst" not in options:
        paths = [model.cost_complexity_pruning_path(x, y, weights) for model in (ours, theirs)]
        np.testing.assert_allclose(paths[0].ccp_alphas, paths[1].ccp_alphas, atol=1e-12)
        np.testing.assert_allclose(paths[0].impurities, paths[1].impurities, atol=1e-12)


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_several_labels_per_row(rng, criterion):
    (x, y), weights = problem(rng, 400), rng.random(400)
    y = np.column_stack([y + 5, x[:, 2] + rng.normal(size=400) > 0])
    options = {"criterion": criterion, "max_depth": 4, "min_samples_leaf": 15}
    options["class_weight"] = [{5: 2, 6: 1, 7: 1, 8: 1}, {0: 1, 1: 3}]
    ours, theirs = (m.DecisionTreeClassifier(**options).fit(x, y, weights) for m in (fastlin, sklearn.tree))
    np.testing.assert_array_equal(ours.predict(x), theirs.predict(x))
    np.testing.assert_allclose(ours.tree_.impurity, theirs.tree_.impurity, atol=1e-12)
    np.testing.assert_allclose(ours.tree_.value, theirs.tree_.value, atol=1e-12)
    assert [shares.shape for shares in ours.predict_proba(x)] == [(400, 4), (400, 2)]
    assert_same_tree(ours, pickle.loads(pickle.dumps(ours)))


def least_cost(tree, node, alpha):
    own = tree.impurity[node] * tree.weighted_n_node_samples[node] / tree.weighted_n_node_samples[0] + alpha
    children = tree.children_left[node], tree.children_right[node]
    return own if children[0] == -1 else min(own, sum(least_cost(tree, child, alpha) for child in children))


@given(rng=generators, rows=st.integers(4, 120), alpha=st.floats(1e-4, 0.2))
def test_pruning_finds_the_best_subtree(rng, rows, alpha):
    x, y = problem(rng, rows)
    whole = DecisionTreeClassifier(categorical_features=[0]).fit(x, y)
    path = whole.cost_complexity_pruning_path(x, y)
    assert (np.diff(path.ccp_alphas) >= 0).all()
    for ccp_alpha in (alpha, *path.ccp_alphas[-1:]):
        pruned = pickle.loads(
            pickle.dumps(DecisionTreeClassifier(categorical_features=[0], ccp_alpha=ccp_alpha).fit(x, y))
        )
        cost = pruned.tree_.impurity[pruned.apply(x)].mean()
        assert cost + ccp_alpha * pruned.get_n_leaves() == pytest.approx(
            least_cost(whole.tree_, 0, ccp_alpha)
        )
        assert cost == pytest.approx(path.impurities[path.ccp_alphas <= ccp_alpha][-1], abs=1e-12)
    assert pruned.get_n_leaves() == 1


def test_a_tree_of_ten_thousand_levels():
    x, y = np.arange(10_001.0)[:, None], np.arange(10_001) % 2
    model = pickle.loads(pickle.dumps(DecisionTreeClassifier().fit(x, y)))
    assert model.get_depth() == 10_000
    np.testing.assert_array_equal(model.predict(x), y)
    assert model.decision_path(x[-1:]).nnz == 10_001
    assert "truncated branch of depth 9990" in model.export_text()
    assert model.export_text(max_depth=None, spacing=1).count("class") == 10_001
    assert model.tree_.pruned(1.0).node_count == 1
    assert model.feature_importances_.tolist() == [1]


@pytest.mark.parametrize("copies", [1, 100])
def test_missing_values_learn_their_direction(copies):
    x = np.array([1, 2, 3, np.nan] * copies)[:, None]
    for y in ([0, 1, 1, 0], [0, 0, 1, 1], [0, 0, 0, 1]):
        model = DecisionTreeClassifier(max_depth=1).fit(x, y * copies)
        assert model.predict(x[:4]).tolist() == y
    assert model.export_text().splitlines()[::2] == [
        "|--- feature_0 is not missing",
        "|--- feature_0 is missing",
    ]


def test_unforeseen_values_follow_the_heavier_child():
    for weights, expected in [([3, 1], 0), ([1, 3], 1), ([1, 1], 1)]:
        model = DecisionTreeClassifier().fit([[0], [1]], [0, 1], weights)
        assert model.predict([[np.nan]]).tolist() == [expected]
        model = DecisionTreeClassifier(categorical_features=[0]).fit([["a"], ["b"]], [0, 1], weights)
        assert model.predict([["c"], [None], ["a"], ["b"]]).tolist() == [expected, expected, 0, 1]


@pytest.mark.parametrize("setting", ["from_dtype", ["colour", "size"], [1, 2], [False, True, True]])
@pytest.mark.parametrize("dtype", ["category", "str", "string", object])
def test_categories_in_a_frame(setting, dtype):
    colours = pd.Series(["red", "green", "blue", None, "green", "green"], dtype=dtype)
    frame = pd.DataFrame({"length": 1.0, "colour": colours, "size": pd.Categorical([7, 7, 7, 7, 9, 7])})
    before, y = frame.copy(), [1, 0, 1, 1, 0, 0]
    model = DecisionTreeClassifier(categorical_features=setting).fit(frame, y, [1, 5, 1, 1, 1, 1])
    assert model.export_text().splitlines()[0] == "|--- colour in {blue, red, missing}"
    assert model.left_categories(0).tolist() == ["blue", "red"]
    assert model.left_categories(1) is None
    assert model.predict(frame).tolist() == y
    assert model.predict(frame[2:3].astype({"colour": object, "size": int})).tolist() == [1]
    assert model.predict(frame.assign(colour="violet")).tolist() == [0] * 6
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize("criterion", ["squared_error", "gini", "entropy"])
def test_many_categories(rng, criterion):
    x, groups = rng.integers(700, size=(9000, 1)), rng.choice(3, 700, p=[0.5, 0.3, 0.2])
    kind = DecisionTreeRegressor if criterion == "squared_error" else DecisionTreeClassifier
    model = kind(criterion=criterion, categorical_features=[0]).fit(x, groups[x[:, 0]])
    assert model.get_n_leaves() == 3
    np.testing.assert_array_equal(model.predict(x), groups[x[:, 0]])


def test_the_order_of_means_holds_the_best_grouping(rng):
    x, y = rng.integers(14, size=(100, 1)), rng.normal(size=100)
    model = DecisionTreeRegressor(max_depth=1, categorical_features=[0]).fit(x, y)
    check_tree(model, x, y)
    left = goes_left(model.tree_, 0, x)
    assert costs("squared_error", y[:, None], np.array([left, ~left]) * 1.0).sum() < y.var() * 100


def test_serves_in_ensembles_and_scikit_learns_drawings(rng):
    x, y = problem(rng, classes=2)
    stump = DecisionTreeClassifier(max_depth=1)
    assert (
        AdaBoostClassifier(stump, random_state=0).fit(x, y).score(x, y) > stump.fit(x, y).score(x, y) + 0.05
    )
    assert "gini = 0.5" in sklearn.tree.export_graphviz(stump)


def test_many_categories_and_many_classes(rng):
    x = rng.integers(60, size=(3000, 1))
    y = np.where(x[:, 0] % 2, 99, x[:, 0] + rng.integers(2, size=3000))
    model = DecisionTreeClassifier(max_depth=1, categorical_features=[0]).fit(x, y)
    assert model.left_categories(0).tolist() in (list(range(0, 60, 2)), list(range(1, 60, 2)))


@pytest.mark.parametrize("categorical", [None, [0]])
@pytest.mark.parametrize("missing", [0, 0.002])
def test_a_row_finds_its_leaf_alone_or_among_many(rng, dtype, categorical, missing):
    x, y = problem(rng, 2501)
    x = np.where(rng.random(x.shape) < missing, np.nan, x).astype(dtype)
    model = DecisionTreeRegressor(categorical_features=categorical).fit(x[:900], y[:900])
    assert model.apply(x).tolist() == [model.apply(row[None])[0] for row in x]


def test_model_files(rng, tmp_path):
    x, y = problem(rng)
    frame = pd.DataFrame({"size": x[:, 1], "kind": np.array(["a", "b", "c"])[y % 3]})
    for kind in (DecisionTreeClassifier, DecisionTreeRegressor):
        model = kind(categorical_features="from_dtype").fit(frame, y)
        fastlin.save(model, tmp_path / "tree")
        loaded = fastlin.load(tmp_path / "tree")
        assert_same_tree(loaded, model)
        np.testing.assert_array_equal(loaded.predict(frame), model.predict(frame))


@pytest.mark.parametrize("form", [list, np.array, pd.DataFrame, lambda x: pd.DataFrame(x, dtype="category")])
@pytest.mark.parametrize("pair", [(2**60, 2**60 + 1), (0.1, 0.2), (3, 4), ("1.0", "1")])
def test_categories_keep_their_identity(form, pair):
    x = form([[value] for value in pair])
    model = DecisionTreeRegressor(categorical_features=[0]).fit(x, [0, 1], [1, 2])
    assert model.predict(x).tolist() == [0, 1]
    assert f"in {{{pair[0]}}}" in model.export_text()
