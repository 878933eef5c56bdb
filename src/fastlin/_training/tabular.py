"""The encoder that suits a table, its target and the model."""

from typing import Any

from fastlin._tables import names
from fastlin._tables.data import Data
from fastlin._tables.encoder import TableEncoder
from fastlin._tables.plan import LEFT_OUT, Plan
from fastlin._training import leaks
from fastlin._training.request import Request
from fastlin._training.targets import Target

_DENSE_ENTRIES = 1 << 26
_SPARSE_FROM = 8  # features per column


def _suspects(data: Data, train: Any, plans: list[Plan], target: Target, y: Any) -> dict[str, str]:
    """Columns that would bring a false score, each with the reason."""
    reasons = {}
    # With one column, a perfect fit is the curve that the user came for.
    if y is not None and (len(plans) > 1 or target.task == "classify"):
        for plan in plans:
            if leaks.recodes(train, plan, y[: len(train)], target.task == "regress"):
                reasons[plan.name] = f"it only recodes the target; --type '{plan.name}={plan.kind}' keeps it"
    first = data.x.columns[0]
    is_candidate = target.task != "regress" and len(plans) > 1 and plans[0].name == first
    if is_candidate and leaks.numbers_the_rows(data.x[first]):
        reasons[first] = f"it numbers the rows; --type '{first}=numeric' keeps it"
    return reasons


def fit_encoder(
    data: Data, train: Any, target: Target, y: Any, model: str, request: Request
) -> tuple[TableEncoder, list[Plan]]:
    """Also returns what each column was taken for. `y` starts with the targets of the `train` rows."""
    columns = list(train.columns)

    def feature(name: str) -> str:
        if (found := names.find(name, columns, numbered=True)) == target.name:
            raise ValueError(
                f"{found!r} is the target, so --drop, --type and --ordinal do not apply; see --task"
            )
        return found

    ordinal = {feature(name): list(levels) for name, levels in request.ordinal.items()}
    types = {feature(name): kind for name, kind in request.types.items()}
    encoder = TableEncoder(
        ordinal, types=types, drop=list(map(feature, request.drop)), one_hot=model != "tree"
    )
    train = train[[name for name in columns if name != target.name]]
    # Penalties and distances depend on units. Other models' numbers read best in the user's.
    encoder.set_params(scale=model not in ("linear", "polynomial", "tree")).fit(train)
    # Powers of 0/1 marks repeat each other, and then the choice among equal fits depends on units too.
    has_marks = any(plan.levels or plan.flags_missing for plan in encoder._plans)
    if (
        model == "polynomial"
        and (has_marks or request.settings.get("alpha"))
        and "basis" not in request.settings
    ):
        encoder.set_params(scale=True).fit(train)
    used = [plan for plan in encoder._plans if plan.kind != LEFT_OUT]
    suspects = _suspects(data, train, used, target, y)
    encoder._leave_out({name: why for name, why in suspects.items() if name not in types | ordinal})
    width = len(encoder.get_feature_names_out())
    is_large = width * len(data.x) > _DENSE_ENTRIES and width > _SPARSE_FROM * len(used)
    return encoder.set_params(sparse=is_large and model != "tree"), encoder._plans
