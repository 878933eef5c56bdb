"""`fastlin bench`: its arguments, its reports and its check of the results. No time is judged."""

import json

import numpy as np
import pytest

from fastlin._bench import cases, rivals, runner
from fastlin._bench.models import rivals as model_rivals
from fastlin._bench.worker import digest
from fastlin.cli import main


@pytest.fixture(autouse=True)
def few_rivals(monkeypatch):
    """Each takes seconds to start."""
    monkeypatch.setattr(rivals, "installed", lambda: ["fastlin", "NumPy"])
    monkeypatch.setattr(model_rivals, "installed", lambda: ["fastlin", "scikit-learn"])


INSTALLED = rivals.installed()[1:]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("rival", [name for name in INSTALLED if name != "JAX"])  # its threads spoil a fork
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_rivals_compute_the_same(rival, dtype):
    compared = 0
    for case in (cases.Case(op, 37, 21, 5, dtype) for op in cases.OPS):
        ours, theirs = (rivals.prepare(name, case.op, case.inputs(), 1) for name in ("fastlin", rival))
        if theirs:
            runner.check_agreement(case, rival, digest(theirs()), digest(ours()))
            compared += 1
    assert compared


def test_a_wrong_result_is_refused():
    with pytest.raises(ArithmeticError, match=r"NumPy and fastlin differ by 0\.1 on softmax 2x3"):
        runner.check_agreement(cases.Case("softmax", 2, 0, 3), "NumPy", [[1.1, 2]], [[1, 2]])


def test_a_users_shape_as_json_and_a_chart(tmp_path, capsys):
    pytest.importorskip("matplotlib")
    chart = tmp_path / "chart.png"
    assert (
        main(["bench", "--quick", "--op", "linear", "--shape", "9,7,3", "--json", "--chart", str(chart)]) == 0
    )
    (case,) = json.loads(capsys.readouterr().out)["cases"]
    assert (case["op"], case["shape"], case["best_peer"]) == ("linear", "9x7x3", "NumPy")
    assert case["over_numpy"] == pytest.approx(case["seconds"]["NumPy"] / case["seconds"]["fastlin"])
    assert chart.read_bytes().startswith(b"\x89PNG")


def test_estimators_are_judged_by_one_objective(capsys):
    assert main(["bench", "--quick", "--op", "ridge", "--shape", "50,4,2", "--json"]) == 0
    fit, *predictions = json.loads(capsys.readouterr().out)["jobs"]
    assert fit["job"] == "ridge fit 50x4x2 float32"
    assert len(predictions) == 2
    np.testing.assert_allclose(*fit["objective"].values(), rtol=1e-5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--op linear --shape 5,5", "needs --shape N,D,C"),
        ("--shape 1000000,1000000,10", "over the limit"),
        ("--op kmeans --shape 5,5,9", "C from 2 to N"),
        ("--op pca --chart a.png", "for the kernels"),
    ],
)
def test_bad_arguments(capsys, arguments, message):
    assert main(["bench", *arguments.split()]) == 2
    assert message in capsys.readouterr().err
