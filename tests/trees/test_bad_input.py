import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.exceptions import NotFittedError

from fastlin import DecisionTreeClassifier, DecisionTreeRegressor
from fastlin._models.tree_structure import Tree

X = np.array([[0, 5], [1, 6], [2, 7], [3, 5], [np.nan, 8], [5, 6], [6, 9], [7, 5.0]])
Y = np.array([0, 1, 2, 2, 1, 0, 2, 1])
FITTED = DecisionTreeClassifier(categorical_features=[1]).fit(X, Y)


@pytest.mark.parametrize(
    ("name", "setting"),
    [
        ("criterion", "squared_error"),
        ("splitter", "worst"),
        ("max_depth", 0),
        ("max_depth", 2.5),
        ("min_samples_split", 1),
        ("min_samples_leaf", 0),
        ("min_samples_leaf", 1.5),
        ("min_weight_fraction_leaf", 0.6),
        ("max_features", "all"),
        ("max_features", 0),
        ("max_leaf_nodes", 1),
        ("min_impurity_decrease", -1),
        ("ccp_alpha", np.nan),
        ("class_weight", {0: -1}),
        ("cost_matrix", [[0, 1], [1, 0]]),
        ("monotonic_cst", [1]),
        ("monotonic_cst", [2, 0]),
        ("monotonic_cst", [1, 0]),
        ("categorical_features", [2]),
        ("categorical_features", ["colour"]),
        ("categorical_features", [True]),
        ("categorical_features", "all"),
    ],
)
def test_a_bad_setting_is_named_and_the_model_is_kept(name, setting):
    model = copy.copy(FITTED).set_params(**{name: setting})
    with pytest.raises(ValueError, match=name):
        model.fit(X, Y)
    assert model.tree_ is FITTED.tree_


def test_limits_beyond_any_data():
    names = "max_depth", "max_features", "max_leaf_nodes"
    assert DecisionTreeRegressor(**dict.fromkeys(names, 10**30)).fit(X, Y).score(X, Y) == 1
    assert DecisionTreeRegressor(min_samples_leaf=10**30).fit(X, Y).get_n_leaves() == 1


@pytest.mark.parametrize("infinity", [np.inf, -np.inf])
@pytest.mark.parametrize("form", ["e", "f", "d", "fortran", "counted", "sparse", "drawn"])
def test_infinity_is_refused_with_its_place(rng, infinity, form):
    x, y = rng.normal(size=(400, 60)) * (rng.random((400, 60)) < 0.1 + (form != "sparse")), np.arange(400) % 2
    model = DecisionTreeClassifier(max_features=1 if form == "drawn" else None).fit(x, y)
    x[0, 0], x[377, 41] = np.nan, infinity
    convert = {
        "fortran": np.asfortranarray,
        "counted": np.round,
        "sparse": sparse.csr_array,
        "drawn": np.copy,
    }
    x = convert[form](x) if form in convert else x.astype(form)
    for call in (model.predict, lambda x: model.fit(x, y)):
        with pytest.raises(ValueError, match="infinity in column 41, row 377"):
            call(x)
    assert model.fit(x, y, np.arange(400) != 377).tree_.n_node_samples[0] == 399


@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (np.inf, "infinity"), (1e200, "too large")])
def test_a_bad_target_is_refused_with_its_row(value, word):
    with pytest.raises(ValueError, match=f"{word}.* row 3"):
        DecisionTreeRegressor().fit(X, np.where(np.arange(8) == 3, value, Y))


def test_other_mistakes():
    with pytest.raises(ValueError, match=r"[Cc]omplex"):
        DecisionTreeRegressor().fit(X, Y + 1j)
    with pytest.raises(ValueError, match="not negative"):
        DecisionTreeRegressor(criterion="poisson").fit(X, Y - 1)
    with pytest.raises(ValueError, match="sum to 0"):
        DecisionTreeClassifier(class_weight={0: 0}).fit(X, Y, Y == 0)
    with pytest.raises(ValueError, match="cannot be sorted: int and str"):
        DecisionTreeRegressor(categorical_features=[0]).fit([["a"], [1]], [0, 1])
    with pytest.raises(ValueError, match="several outputs"):
        DecisionTreeClassifier(criterion="misclassification").fit(X, np.column_stack([Y, Y]))
    with pytest.raises(ValueError, match="expecting 2 features"):
        FITTED.predict([[1, 2, 3]])
    with pytest.raises(NotFittedError):
        DecisionTreeRegressor().export_text()


def restored(**changes):
    tree = Tree.__new__(Tree)
    tree.__setstate__(FITTED.tree_.__getstate__() | changes)
    return tree


def changed(name, at, value):
    array = getattr(FITTED.tree_, name).copy()
    array[at] = value
    return {name: array}


@pytest.mark.parametrize(
    "changes",
    [
        changed("children_left", 0, 0),
        changed("children_left", 0, -1),
        changed("children_left", 0, -2),
        changed("children_right", 0, 1),
        changed("children_right", 0, 10**12),
        changed("children_right", -1, 0),
        changed("feature", 0, 2),
        changed("feature", 0, -2),
        changed("category_starts", 1, 99),
        changed("category_starts", 0, -1),
        changed("categories", 0, np.nan),
        changed("threshold", slice(None), 1),
        changed("value", 0, np.inf),
        changed("weighted_n_node_samples", 0, 0),
        {"n_features": 1},
        {"n_features": "2"},
        {"n_classes": np.array([4])},
        {"value": FITTED.tree_.value[1:]},
        {"value": FITTED.tree_.value[:, 0]},
        {"feature": FITTED.tree_.feature * 1.0},
        {"threshold": None},
        {"apply": np.zeros(3)},
    ],
    ids=lambda changes: next(iter(changes)),
)
def test_a_corrupt_tree_is_not_restored(changes):
    np.testing.assert_array_equal(restored().apply(X), FITTED.apply(X))
    with pytest.raises(ValueError, match="the tree is corrupt"):
        restored(**changes)


@given(
    categorical=st.booleans(),
    name=st.sampled_from(["children_left", "children_right", "feature", "category_starts"]),
    at=st.integers(0, 8),
    value=st.integers(-3, 20) | st.sampled_from([-(2**63), 2**32, 2**63 - 1]),
)
def test_writing_into_a_tree_cannot_lead_a_walk_astray(categorical, name, at, value):
    model = DecisionTreeClassifier(categorical_features=[1] * categorical).fit(X, Y)
    getattr(model.tree_, name)[at] = value
    for call in (model.apply, lambda x: model.decision_path(x).indices, lambda _: model.get_depth()):
        try:
            nodes = np.asarray(call(np.nan_to_num(X)))
        except ValueError as error:
            nodes = np.array(0 if "corrupt" in str(error) else -1)
        assert ((nodes >= 0) & (nodes < model.tree_.node_count)).all()


def test_pruning_by_hand():
    model = copy.deepcopy(FITTED)
    model.tree_.children_left[0] = model.tree_.children_right[0] = -1
    model = copy.deepcopy(model)
    assert (model.get_depth(), model.get_n_leaves(), model.apply(X).max()) == (0, 1, 0)
    assert not model.feature_importances_.any()
