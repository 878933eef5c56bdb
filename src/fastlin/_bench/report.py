"""Results as a table, as JSON and as a chart."""

from pathlib import Path
from statistics import geometric_mean
from typing import Any

from fastlin._bench.runner import Row


def duration(seconds: float) -> str:
    unit, size = next((u, s) for u, s in [("s", 1), ("ms", 1e-3), ("us", 0)] if seconds >= s)
    return f"{seconds / (size or 1e-6):.3g} {unit}"


def _rate(row: Row) -> tuple[float, str]:
    count, unit = (row.case.flops, "GFLOP/s") if row.case.flops else (row.case.bytes, "GB/s")
    return count / row.seconds["fastlin"] / 1e9, unit


def _means(rows: list[Row]) -> dict[str, float]:
    return {
        "over_numpy": geometric_mean(row.speedup("NumPy") for row in rows),
        "over_best_peer": geometric_mean(row.speedup(row.best_peer) for row in rows),
    }


def as_json(rows: list[Row]) -> dict[str, Any]:
    cases = [
        {
            "op": row.case.op,
            "shape": row.case.shape,
            "dtype": row.case.dtype,
            "seconds": row.seconds,
            "best_peer": row.best_peer,
            **_means([row]),
            **dict(zip(("rate", "rate_unit"), _rate(row), strict=True)),
            "share_of_limit": row.share_of_limit,
        }
        for row in rows
    ]
    return {"cases": cases, "geometric_mean": _means(rows)}


def as_table(rows: list[Row]) -> str:
    table = [["case", "fastlin", "vs NumPy", "vs best", "best peer", "rate", "of limit"]]
    for row in rows:
        speedups = (f"{speedup:.2f}x" for speedup in _means([row]).values())
        rate = "{:.3g} {}".format(*_rate(row))
        time = duration(row.seconds["fastlin"])
        table.append([row.case.name, time, *speedups, row.best_peer, rate, f"{row.share_of_limit:.0%}"])
    table.append(["geometric mean", "", *(f"{m:.2f}x" for m in _means(rows).values()), "", "", ""])
    return markdown(table)


def markdown(table: list[list[str]]) -> str:
    """Padded to read well in a terminal."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    table.insert(1, ["-" * width for width in widths])
    aligners = [str.ljust] + [str.rjust] * (len(widths) - 1)
    lines = (zip(aligners, line, widths, strict=True) for line in table)
    return "\n".join(f"| {' | '.join(align(c, w) for align, c, w in line)} |" for line in lines)


def save_chart(rows: list[Row], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 1.4 + 0.4 * len(rows)), layout="constrained")
    axes = figure.subplots()
    series = {
        "over NumPy": [row.speedup("NumPy") for row in rows],
        "over the best peer": [row.speedup(row.best_peer) for row in rows],
    }
    for offset, (label, speedups) in zip((-0.2, 0.2), series.items(), strict=True):
        places = [index + offset for index in range(len(rows))]
        bars = axes.barh(places, [s - 1 for s in speedups], 0.4, left=1, label=label)
        axes.bar_label(bars, [f"{s:.1f}x" for s in speedups], padding=3, fontsize=8)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_yticks(range(len(rows)), [row.case.name for row in rows])
    axes.set(ylim=(len(rows) - 0.4, -0.6), xlabel="fastlin's speed-up (left of 1x is a loss)")
    axes.margins(x=0.1)
    figure.legend(loc="outside upper right", ncols=2)
    figure.savefig(path)
