"""``fastlin train``."""

import argparse
import contextlib
import json
import sys
import time
from typing import TYPE_CHECKING, Any

from fastlin._training.request import MODELS, Request
from fastlin.cli import printing

if TYPE_CHECKING:
    from fastlin._training.workflow import Run


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name.strip() and equals):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=VALUE")
    return name.strip(), value.strip()


def _setting(text: str) -> tuple[str, Any]:
    name, value = _pair(text)
    as_in_json = {"True": "true", "False": "false", "None": "null", "inf": "Infinity"}.get(value, value)
    for parse in (json.loads, float):
        with contextlib.suppress(ValueError):
            return name, parse(as_in_json)
    return name, value


def _seed(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**32:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 to {2**32 - 1}")
    return int(text)


def declare(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", nargs="?", default="digits", metavar="DATA", help="a path, digits, cifar10 or fashion-mnist")
    add("--model", type=str.lower, choices=MODELS, metavar="NAME", help=f"one of: {', '.join(MODELS)}")
    repeated: dict[str, Any] = {"action": "append", "default": []}
    add("--set", type=_setting, metavar="NAME=VALUE", help="a model's parameter: JSON, else text", **repeated)
    add("--seed", type=_seed, default=0, metavar="N", help="of the split and the model")
    add("--json", action="store_true", help="print the results as one JSON object")
    parser.set_defaults(run=run)


def _show(result: "Run", source: str) -> None:
    from fastlin._training import summary

    printing.table(summary.facts(result, source).items(), "<")
    if result.problem.columns:
        print()
        printing.table([("column", "taken for", ""), *result.problem.columns], "<")
    print()
    printing.table(summary.score_table(result.scores, result.gap), "<>")
    printing.say("", *summary.legend(result), "")
    if result.leading:
        shares = [(name, f"{share:.0%}") for name, share in result.leading.items() if share >= 0.005]
        printing.table([("features that matter most", "share"), *shares], "<>")
        print()


def run(arguments: argparse.Namespace) -> None:
    start = time.perf_counter()
    from fastlin._files import sources
    from fastlin._training import summary, workflow

    request = Request(
        model=arguments.model, settings=dict(arguments.set), seed=arguments.seed, progress=sys.stderr.isatty()
    )
    result = workflow.train(sources.read(arguments.data), request)
    seconds = time.perf_counter() - start
    if arguments.json:
        printing.as_json(summary.as_json(result) | {"seconds": seconds})
    else:
        _show(result, arguments.data)
        printing.say(f"Done in {seconds:.1f} s.")
