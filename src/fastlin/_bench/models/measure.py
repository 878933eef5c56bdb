"""Times one rival on one job."""

import time
import warnings
from functools import partial

from fastlin._bench import timing
from fastlin._bench.models import rivals, scores
from fastlin._bench.models.jobs import Job

_LONG_FIT = 5.0  # seconds, beyond which one run must do


def measure(rival: str, job: Job, seconds: float) -> dict[str, float] | None:
    x, y = job.inputs()
    model = rivals.estimator(rival, job, x)
    if model is None:
        return None
    warnings.simplefilter("ignore")  # the objective shows who has not converged
    start = time.perf_counter()
    model.fit(x, y)
    taken = time.perf_counter() - start
    if job.method == "fit":
        call = partial(model.fit, x, y)
    elif job.method == "one row":
        methods = (getattr(model, name, None) for name in ("predict_proba", "predict", "transform"))
        call = partial(next(filter(None, methods)), x[:1])
    else:
        call = partial(getattr(model, job.method), x)
    if job.method != "fit" or taken < _LONG_FIT:
        taken = timing.median_seconds(call, seconds, 3)
    return {"seconds": taken, "objective": scores.objective(job, model, x, y)}
