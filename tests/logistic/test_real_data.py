"""The optima here were worked out in float64, by other solvers run to convergence."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_svmlight_file
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.model_selection import StratifiedKFold, cross_val_predict

import fastlin


def objective(model, x, y):
    scores = np.concatenate([x[i : i + 5000] @ model.coef_.T for i in range(0, len(y), 5000)])
    scores = scores * model.input_scale + model.intercept_
    losses = np.logaddexp.reduce(scores, 1) - scores[np.arange(len(y)), y]
    return losses.mean() + (model.coef_**2).sum() / (2 * model.C * len(y))


@pytest.mark.parametrize(
    ("name", "C", "optimum", "accuracy"),
    [
        ("cifar", 1.0, 1.5141946435, 0.386),
        ("cifar", 0.01, 1.6739644807, 0.4175),
        ("fashion", 1.0, 0.3498928057, 0.844),
        ("fashion", 0.01, 0.4781537800, 0.839),
    ],
)
def test_images_reach_the_optimum(name, C, optimum, accuracy, request):
    data = request.getfixturevalue(name)
    model = fastlin.LogisticRegression(C=C, input_scale=1 / 255).fit(data.x_train, data.y_train)
    assert objective(model, data.x_train, data.y_train) == pytest.approx(optimum, rel=1e-6)
    assert model.score(data.x_test, data.y_test) == pytest.approx(accuracy, abs=1e-3)


def test_mini_batch_defaults_on_unscaled_cifar(cifar):
    model = fastlin.MiniBatchLogisticRegression().fit(cifar.x_train, cifar.y_train)
    assert model.score(cifar.x_test, cifar.y_test) > 0.39


def test_sparse_text_has_next_to_no_gradient_left(real_data):
    counts, y = load_svmlight_file(real_data / "20news" / "train.svm.gz")
    x, y = TfidfTransformer().fit_transform(counts), np.unique(y, return_inverse=True)[1]
    model = fastlin.LogisticRegression().fit(x, y)
    residuals = model.predict_proba(x) - np.eye(20)[y]
    gradient = ((x.T @ residuals).T + model.coef_) / len(y)
    # The penalty alone bounds the gap by this much.
    assert (gradient**2).sum() * len(y) / 2 < 1e-5 * objective(model, x, y)
    assert np.abs(residuals.mean(0)).max() < 1e-4


def test_both_kinds_of_asymmetric_loss_lower_the_cost_of_german_credit(real_data):
    table = pd.read_csv(real_data / "tables" / "german-credit.csv", header=None)
    y, x = table.pop(20).to_numpy(), pd.get_dummies(table).to_numpy(float)
    costs, folds = np.array([[0, 1], [5, 0]]), StratifiedKFold(10, shuffle=True, random_state=0)

    def held_out_cost(**options):
        decisions = cross_val_predict(fastlin.LogisticRegression(**options), x, y, cv=folds)
        return costs[y - 1, decisions - 1].mean()

    assert held_out_cost(cost_matrix=costs) < 0.75 * held_out_cost()
    assert held_out_cost(class_weight={1: 1, 2: 5}) < 0.75 * held_out_cost()
