"""``fastlin bench``."""

import argparse
import importlib.util
import json
from pathlib import Path

import fastlin
from fastlin._bench import cases as catalogue
from fastlin._bench.cases import Case


def _positive(text: str) -> int:
    if not text.strip().isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def _shape(text: str) -> list[int]:
    sizes = text.lower().replace("x", ",").split(",")
    if len(sizes) not in (2, 3):
        raise argparse.ArgumentTypeError(f"{text!r} is neither N,D,C nor N,C")
    return list(map(_positive, sizes))


def declare(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--quick", action="store_true", help="a few cases, briefly")
    add("--op", choices=catalogue.OPS, metavar="NAME", help=f"one of: {', '.join(catalogue.OPS)}")
    add("--shape", type=_shape, metavar="N,D,C", help="rows, features and classes (or N,C)")
    add("--dtype", choices=["float32", "float64"])
    add("--random", type=_positive, metavar="SEED", help="30 shapes drawn at random")
    add("--threads", type=_positive, metavar="N", default=fastlin.get_num_threads())
    add("--runs", type=_positive, metavar="N", default=1, help="repeat it all and take medians")
    add("--chart", type=Path, metavar="FILE", help="draw the speed-ups (.png, .svg or .pdf)")
    add("--json", action="store_true")
    parser.set_defaults(run=run)


def _cases_of_shape(shape: list[int], op: str | None) -> list[Case]:
    rows, features, classes = shape if len(shape) == 3 else (shape[0], 0, shape[1])
    if op in catalogue.LAYER_OPS and not features:
        raise ValueError(f"{op} needs --shape N,D,C")
    ops = [op] if op else [o for o in catalogue.MAIN_OPS if features or o in catalogue.ROW_OPS]
    cases = [Case(name, rows, features, classes) for name in ops]
    for case in cases:
        if case.bytes > catalogue.MAX_BYTES:
            raise ValueError(f"{case.name} is over the limit of {catalogue.MAX_BYTES >> 30} GiB")
        if classes < 2 and case.op.startswith(("cross_entropy", "linear_cross_entropy")):
            raise ValueError(f"{case.op} needs at least two classes")
    return cases


def _choose_cases(arguments: argparse.Namespace) -> list[Case]:
    if arguments.shape:
        cases = _cases_of_shape(arguments.shape, arguments.op)
    elif arguments.random or arguments.quick:
        cases = catalogue.random_cases(30, arguments.random) if arguments.random else catalogue.QUICK
        cases = [case._replace(op=arguments.op or case.op) for case in cases]
    else:
        cases = catalogue.cases_of(arguments.op) if arguments.op else catalogue.STANDARD
    return list(dict.fromkeys(case._replace(dtype=arguments.dtype or case.dtype) for case in cases))


def _check_chart(path: Path) -> None:
    if not importlib.util.find_spec("matplotlib"):
        raise ValueError("--chart needs matplotlib, which is in fastlin's bench extra")
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ValueError(f"--chart must end in .png, .svg or .pdf, not {path.name}")
    if not path.parent.is_dir():
        raise ValueError(f"--chart: there is no folder {path.parent}")


def run(arguments: argparse.Namespace) -> None:
    from tqdm import tqdm

    from fastlin._bench import report, rivals, runner
    from fastlin._core.config import describe

    cases, names = _choose_cases(arguments), rivals.installed()
    if arguments.chart:
        _check_chart(arguments.chart)
    with tqdm(total=len(cases) * len(names) * arguments.runs, disable=None, leave=False) as bar:

        def step(rival: str) -> None:
            bar.set_description(rival, refresh=False)
            bar.update()

        seconds = 0.1 if arguments.quick else 0.3
        rows = runner.run(
            cases, names, threads=arguments.threads, seconds=seconds, runs=arguments.runs, step=step
        )
    machine = describe() | {"threads": str(arguments.threads)}
    if arguments.json:
        print(json.dumps({"machine": machine, **report.as_json(rows)}))
    else:
        print(f"Threads: {machine['threads']}. Instruction set: {machine['instruction set']}.")
        print(f"BLAS: {machine['BLAS']}. Results agree with {', '.join(names[1:])}.\n")
        print(report.as_table(rows))
    if arguments.chart:
        report.save_chart(rows, arguments.chart)
