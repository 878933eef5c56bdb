"""Runs every rival on every job, and sets the results side by side."""

import statistics
from collections.abc import Callable
from typing import Any

from fastlin._bench.models.jobs import Job
from fastlin._bench.report import duration, markdown
from fastlin._bench.runner import worker_results


def run(
    jobs: list[Job],
    rivals: list[str],
    *,
    threads: int,
    seconds: float,
    runs: int,
    step: Callable[[str], object],
) -> list[dict[str, Any]]:
    """For each job, every rival's median seconds and the objective that it reached."""
    times: list[dict[str, list[float]]] = [{} for _ in jobs]
    rows: list[dict[str, Any]] = [{"job": job.name, "seconds": {}, "objective": {}} for job in jobs]
    for rival in rivals * runs:
        for at, result in enumerate(worker_results(rival, jobs, threads, seconds)):
            step(rival)
            if result:
                times[at].setdefault(rival, []).append(result["seconds"])
                rows[at]["seconds"][rival] = statistics.median(times[at][rival])
                rows[at]["objective"][rival] = result["objective"]
    return rows


def as_table(rows: list[dict[str, Any]]) -> str:
    """A peer's cell has fastlin's speed-up, and how much worse the peer's objective is if it differs."""
    peers = list(dict.fromkeys(rival for row in rows for rival in row["seconds"] if rival != "fastlin"))

    def cell(row: dict[str, Any], peer: str) -> str:
        if peer not in row["seconds"]:
            return ""
        ours, theirs = row["objective"]["fastlin"], row["objective"][peer]
        gap = (theirs - ours) / max(ours, theirs / 100, 1e-9)
        speedup = f"{row['seconds'][peer] / row['seconds']['fastlin']:.3g}x"
        return f"{speedup} ({100 * gap:+.2g}%)" if abs(gap) > 1e-5 else speedup

    lines = [
        [row["job"], duration(row["seconds"]["fastlin"]), *(cell(row, peer) for peer in peers)]
        for row in rows
    ]
    return markdown([["job", "fastlin", *(f"vs {peer}" for peer in peers)], *lines])
