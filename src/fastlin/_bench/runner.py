"""Runs every rival on every case, and checks that their results agree."""

import json
import os
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastlin._bench.cases import Case

_THREAD_VARIABLES = ("FASTLIN", "OMP", "OPENBLAS", "MKL")
_TOLERANCES = {"float32": 2e-3, "float64": 1e-9}


@dataclass
class Row:
    """One case's times: the medians over the runs."""

    case: Case
    runs: dict[str, list[float]] = field(default_factory=dict)
    limits: list[float] = field(default_factory=list)

    @property
    def seconds(self) -> dict[str, float]:
        return {rival: statistics.median(times) for rival, times in self.runs.items()}

    @property
    def best_peer(self) -> str:
        seconds = self.seconds
        return min(seconds.keys() - {"fastlin"}, key=seconds.__getitem__)

    def speedup(self, rival: str) -> float:
        return self.seconds[rival] / self.seconds["fastlin"]

    @property
    def share_of_limit(self) -> float:
        return min(self.limits) / self.seconds["fastlin"]


def worker_results(rival: str, cases: list[Any], threads: int, seconds: float) -> Iterator[Any]:
    request = {"rival": rival, "cases": cases, "threads": threads, "seconds": seconds}
    with subprocess.Popen(
        [sys.executable, "-m", "fastlin._bench.worker"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | {f"{prefix}_NUM_THREADS": str(threads) for prefix in _THREAD_VARIABLES},
    ) as worker:
        assert worker.stdin
        assert worker.stdout
        with worker.stdin:
            json.dump(request, worker.stdin)
        yield from map(json.loads, worker.stdout)
    if worker.returncode:
        raise ChildProcessError(f"the process that times {rival} ended with {worker.returncode}")


def check_agreement(case: Case, rival: str, digest: list[list[float]], ours: list[list[float]]) -> None:
    for theirs, expected in zip(digest, ours, strict=True):
        error = np.abs(np.subtract(theirs, expected)).max()
        if not error <= _TOLERANCES[case.dtype] * np.abs(expected).max():
            raise ArithmeticError(f"{rival} and fastlin differ by {error:.3g} on {case.name}")


def run(
    cases: list[Case],
    rivals: list[str],
    *,
    threads: int,
    seconds: float,
    runs: int,
    step: Callable[[str], object],
) -> list[Row]:
    """`rivals` starts with fastlin. `step` hears of each measurement."""
    rows = [Row(case) for case in cases]
    ours = {}
    for rival in rivals * runs:
        for index, result in enumerate(worker_results(rival, cases, threads, seconds)):
            step(rival)
            if result is None:
                continue
            row = rows[index]
            if rival == "fastlin":
                ours[index] = result["digest"]
                row.limits.append(result["limit"])
            check_agreement(row.case, rival, result["digest"], ours[index])
            row.runs.setdefault(rival, []).append(result["seconds"])
    return rows
