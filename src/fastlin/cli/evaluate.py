"""``fastlin evaluate``."""

import argparse

from fastlin.cli import options, printing


def declare(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a model file")
    add("data", metavar="DATA", help="rows with their true labels or values")
    add("--target", metavar="COLUMN", help="(default: the one that the model was trained on)")
    add("--json", action="store_true", help="print the results as one JSON object")
    options.declare_dialect(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from fastlin._training import applying, summary

    scores, notes = applying.evaluate(
        arguments.model, arguments.data, options.dialect(arguments), arguments.target
    )
    for note in notes:
        printing.tell(note)
    if arguments.json:
        printing.as_json(scores.pop("model") | scores)
    else:
        printing.table(summary.score_table(scores), "<>")
