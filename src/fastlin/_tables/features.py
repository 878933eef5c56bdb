"""Turns a column into features, as its plan says."""

import numpy as np
from numpy import ndarray

from fastlin._tables import dates
from fastlin._tables.cells import Cells
from fastlin._tables.plan import LEFT_OUT, Feature, Plan


def _refuse_strays(cells: Cells, plan: Plan, strays: ndarray) -> None:
    if not plan.lenient and strays.any():
        what = "a date" if plan.kind == "date" else "a finite number" + f" in {plan.unit}" * bool(plan.unit)
        raise ValueError(
            f"column {cells.name!r} has {cells.example(strays)}, which is not {what}; correct it, or train "
            f"with --type '{plan.name}={plan.kind}' to count such cells as missing, or '{plan.name}=nominal'"
        )


def amounts(cells: Cells, plan: Plan) -> tuple[ndarray, ndarray]:
    """Each row's number or day, and which rows hold something else."""
    if plan.kind == "numeric":
        return cells.numbers(plan.unit)
    day_first = plan.day_first
    if not cells.holds_dates and not (plan.lenient and day_first is not None):
        day_first = dates.day_comes_first(cells.name, cells.texts, day_first)
    return cells.days(day_first, from_numbers=plan.lenient)


def measure(cells: Cells, plan: Plan, circular: bool) -> dict[str, ndarray]:
    """Numbers for each row, or NaN, by the ends of their names."""
    if plan.levels:
        places = cells.places(plan.levels)
        return {"": np.where(places < 0, np.nan, places)}
    values, strays = amounts(cells, plan)
    _refuse_strays(cells, plan, strays)
    return dates.features(values, circular) if plan.kind == "date" else {"": values}


def _feature(name: str, known: ndarray, scale: bool) -> Feature:
    largest = float(np.abs(known).max()) or 1.0  # so that squares do not overflow
    shrunk = known / largest
    mean, spread = float(shrunk.mean()) * largest, float(shrunk.std()) * largest
    # Scaling would blow up a rare mark, and a sine or a cosine is of the right size already.
    if not scale or not spread or name or ((known == 0) | (known == 1)).all():
        return Feature(name, mean, 0.0, 1.0)
    return Feature(name, mean, mean, spread)


def complete(cells: Cells, plan: Plan, scale: bool, one_hot: bool) -> Plan:
    """The plan with what it takes from the training rows' values."""
    if plan.kind == LEFT_OUT:
        return plan
    measures = measure(cells, plan, circular=one_hot)
    missing = np.isnan(measures[""])
    if missing.all():
        return Plan(plan.name, LEFT_OUT, f"it has no {plan.kind} value")
    features = []
    for name, values in measures.items() if plan.kind != "nominal" else ():
        known = values[~missing] if missing.any() else values
        if not name or known.min() < known.max():
            features.append(_feature(name, known, scale))
    absent = int(missing.sum()) if plan.kind != "nominal" else len(missing) - int(cells.counts.sum())
    remark = "; ".join(filter(None, [plan.remark, f"{absent:,} missing" * (absent > 0)]))
    return plan._replace(remark=remark, features=tuple(features), flags_missing=one_hot and absent > 0)
