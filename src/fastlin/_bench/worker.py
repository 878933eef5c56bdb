"""Times one rival in a process of its own: a JSON request comes in and JSON results go out."""

import json
import os
import sys
from typing import Any

import numpy as np

from fastlin._bench import rivals, timing
from fastlin._bench.cases import OPS, Case

_DIGEST_ENTRIES = 64


def digest(result: Any) -> list[list[float]]:
    """Evenly spread entries of each array in a result, then its mean magnitude."""
    parts = result if isinstance(result, tuple | list) else [result]
    arrays = [np.asarray(part).ravel() for part in parts if part is not None]
    spread = np.linspace(0, 1, _DIGEST_ENTRIES)
    return [
        [*a[(spread * (a.size - 1)).astype(int)].tolist(), float(np.abs(a).mean(dtype=float))] for a in arrays
    ]


def measure(rival: str, case: Case, threads: int, seconds: float) -> dict[str, Any] | None:
    call = rivals.prepare(rival, case.op, case.inputs(), threads)
    if call is None:
        return None
    result = {"digest": digest(call()), "seconds": timing.median_seconds(call, seconds)}
    if rival == "fastlin":
        result["limit"] = timing.limit_seconds(case, seconds / 4)
    return result


def main() -> None:
    request = json.load(sys.stdin)
    threads = request["threads"]
    if sys.platform == "linux":
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
    for case in request["cases"]:
        result: Any
        if case[0] in OPS:
            result = measure(request["rival"], Case(*case), threads, request["seconds"])
        else:
            from fastlin._bench.models import jobs
            from fastlin._bench.models import measure as models

            result = models.measure(request["rival"], jobs.Job(*case), request["seconds"])
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
