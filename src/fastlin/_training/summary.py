"""A run in words and rows of text, for the terminal and the report alike."""

import math
from collections.abc import Mapping
from typing import Any

from fastlin._models.scores import Scores
from fastlin._tables.plan import LEFT_OUT
from fastlin._training.targets import Target
from fastlin._training.workflow import Run

_LISTED_COLUMNS = 60
_TASKS = {
    "classify": "classification",
    "regress": "regression",
    "cluster": "clustering",
    "reduce": "dimension reduction",
}


def _task(target: Target) -> str:
    task = _TASKS[target.task]
    if target.values is not None:
        task += f" of {target.name}" * bool(target.name)
        task += f" into {len(target.classes):,} classes" if target.task == "classify" else ""
    return task + f" ({target.reason})" * bool(target.reason)


def facts(run: Run, source: str) -> dict[str, str]:
    problem, found, shape = run.problem, run.search, run.data.image_shape
    rows, features = problem.x.shape[0] + problem.x_test.shape[0], problem.x.shape[1]
    what = f"images of {'x'.join(map(str, shape))}" if shape else f"rows, {features:,} features"
    model = problem.model
    if found.parameter:
        value, tried = getattr(found.chosen, found.parameter), len(found.candidates)
        model += f", {found.parameter}={value:g} (chosen among {tried} on the validation part)"
    if problem.model == "pca":
        model += f", {found.final.n_components_} components"
    return {
        "Data": f"{source}: {rows:,} {what}",
        "Task": _task(problem.target),
        "Model": model,
    }


def column_table(run: Run) -> list[list[str]]:
    """Of a very wide table, only the columns that there is something to say about."""
    plans = run.problem.columns
    plain = [plan for plan in plans if plan.kind == "numeric" and not plan.remark]
    hidden = {plan.name for plan in plain} if len(plain) > _LISTED_COLUMNS else set()
    rows = [[plan.name, plan.kind, plan.remark] for plan in plans if plan.name not in hidden]
    return [["column", "taken for", ""], *rows, *[[f"{len(hidden):,} more", "numeric", ""]] * bool(hidden)]


def leading_table(run: Run) -> list[list[str]]:
    return [["feature", "share"], *([name, f"{share:.1%}"] for name, share in run.leading.items())]


def _figure(name: str, value: float, sign: str = "") -> str:
    if name == "rows":
        return f"{value:,}"
    if math.isnan(value):
        return "-"
    return f"{value:{sign}.5g}" if name == "rmse" else f"{value:{sign}.4f}"


def score_table(scores: Mapping[str, Scores], gap: Scores | None = None) -> list[list[str]]:
    """A header, then a row for each part."""
    names = list(next(iter(scores.values())))
    rows = [[part, *(_figure(name, values[name]) for name in names)] for part, values in scores.items()]
    if gap:
        rows.append(["generalisation gap", "", *(_figure(name, gap[name], "+") for name in gap)])
    return [["", *names], *rows]


def legend(run: Run) -> list[str]:
    """What the rows of the score table stand for."""
    lines = [
        "The gap is validation less train, both from a fit to the training part alone.",
        f"The test scores are from the final fit, to all {run.problem.x.shape[0]:,} rows of those two parts.",
    ]
    if "baseline" in run.scores:
        cheapest = "cheapest" if "cost" in run.scores["test"] else "majority"
        answer = f"{cheapest} class" if run.problem.task == "classify" else "mean"
        lines.append(f"The baseline answers every test row with the {answer}.")
    return lines


def as_json(run: Run) -> dict[str, Any]:
    problem, found = run.problem, run.search
    return {
        "task": problem.task,
        "model": problem.model,
        "target": problem.target.name,
        "classes": problem.target.class_names if problem.task == "classify" else None,
        "chosen": {found.parameter: getattr(found.chosen, found.parameter)} if found.parameter else {},
        "columns": {column.name: column.kind for column in problem.columns},
        "left_out": {column.name: column.remark for column in problem.columns if column.kind == LEFT_OUT},
        **run.scores,
        "gap": run.gap,
        "importance": run.leading,
        "notes": run.data.notes,
    }
