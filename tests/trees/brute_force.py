"""What a tree should be, worked out in the plainest way: every split of every node, one by one."""

import itertools

import numpy as np
from scipy.special import xlogy


def median(y, w):
    order = y.argsort()
    below = w[order].cumsum()
    low, high = (np.searchsorted(below, below[-1] / 2 * (1 + nudge)) for nudge in (-1e-12, 1e-12))
    return (y[order[low]] + y[order[high]]) / 2


def value(criterion, y, w):
    """y is one-hot for classes."""
    if criterion == "absolute_error":
        return np.array([median(column, w) for column in y.T])
    return w @ y / w.sum()


def costs(criterion, y, w):
    """Weight times impurity, for each row of weights."""
    total = w.sum(1)
    if criterion == "absolute_error":
        return np.mean([(w @ abs(column[:, None] - column)).min(1) for column in y.T], 0)
    if criterion == "squared_error":
        y = y - y.mean(0)
    mean = w @ y / total[:, None]
    if criterion == "squared_error":
        return (w @ y**2).mean(1) - total * (mean**2).mean(1)
    if criterion == "poisson":
        deviance = (w @ xlogy(y, y)).mean(1) - total * xlogy(mean, mean).mean(1)
        return np.where((mean > 0).all(1), deviance, np.inf)
    if criterion == "gini":
        return total * (1 - (mean**2).sum(1))
    if criterion == "entropy":
        return total * -xlogy(mean, mean).sum(1) / np.log(2)
    assert criterion == "misclassification"
    return total * (1 - mean.max(1))


def left_sides(column, categorical):
    missing = np.isnan(column)
    values = np.unique(column[~missing])
    if categorical:
        members = np.vstack([column == values[:, None], missing])
        return np.array(list(itertools.product([0, 1], repeat=len(members)))) @ members > 0
    sides = column <= values[:, None]
    return np.vstack([sides, sides | missing]) if missing.any() else sides


def split_costs(model, sides, y, w, least_weight):
    """Infinite where the model's rules forbid the split."""
    allowed = np.minimum(sides.sum(1), (~sides).sum(1)) >= model.min_samples_leaf
    allowed &= np.minimum(sides @ w, ~sides @ w) >= least_weight * (1 - 1e-12)
    result = np.full(len(sides), np.inf)
    result[allowed] = sum(costs(model.criterion, y, side[allowed] * w) for side in (sides, ~sides))
    return result


def goes_left(tree, node, x):
    column = x[:, tree.feature[node]]
    categories = tree.left_categories(node)
    left = column <= tree.threshold[node] if categories is None else np.isin(column, categories)
    return np.where(np.isnan(column), bool(tree.missing_go_to_left[node]), left)


def check_tree(model, X, y, weights=None):
    """Each split is a best one, each leaf has its reason, and the statistics and predictions are right."""
    tree, x = model.tree_, np.asarray(X.toarray() if hasattr(X, "toarray") else X, float)
    y = (y[:, None] == model.classes_) * 1.0 if hasattr(model, "classes_") else y.reshape(len(y), -1)
    weights = np.ones(len(y)) if weights is None else weights
    categorical = [False] * x.shape[1] if model.is_categorical_ is None else model.is_categorical_
    least_weight, leaves = model.min_weight_fraction_leaf * weights.sum(), model.apply(X)
    waiting, visited = [(0, 0, np.flatnonzero(weights))], 0
    while waiting:
        node, depth, rows = waiting.pop()
        assert node == visited
        visited += 1
        own, w = y[rows], weights[rows]
        pure = (own == own[0]).all()
        cost = 0 if pure else costs(model.criterion, own, w[None])[0]
        slack = 1e-9 * cost + 1e-12 * w.sum()
        assert tree.n_node_samples[node] == len(rows)
        assert abs(tree.weighted_n_node_samples[node] - w.sum()) <= 1e-12 * w.sum()
        assert abs(tree.impurity[node] * w.sum() - cost) <= slack
        assert abs(tree.value[node].ravel() - value(model.criterion, own, w)).max() <= 1e-12 * abs(own).max()
        best = np.inf
        if not (pure or depth == model.max_depth or len(rows) < model.min_samples_split):
            columns = zip(x[rows].T, categorical, strict=True)
            sides = np.vstack([left_sides(*pair) for pair in columns if pair[0].any()] or [w < 0])
            best = split_costs(model, sides, own, w, least_weight).min(initial=np.inf)
        needed = model.min_impurity_decrease * weights.sum()
        if tree.children_left[node] == -1:
            assert cost - best < needed - slack / 1e3 if needed else best == np.inf
            assert (leaves[rows] == node).all()
            continue
        left = goes_left(tree, node, x[rows])
        assert abs(split_costs(model, left[None], own, w, least_weight)[0] - best) <= slack
        assert cost - best >= needed - slack
        waiting.append((tree.children_right[node], depth + 1, rows[~left]))
        waiting.append((tree.children_left[node], depth + 1, rows[left]))
    assert visited == tree.node_count


def assert_same_tree(one, other):
    first, second = one.tree_.__getstate__(), other.tree_.__getstate__()
    for name in first:
        assert np.asarray(first[name]).tobytes() == np.asarray(second[name]).tobytes(), name
