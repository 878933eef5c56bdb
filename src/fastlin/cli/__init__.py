"""The ``fastlin`` command: arguments and printing only."""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

import fastlin
from fastlin.cli import bench, evaluate, predict, printing, train


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}\n")


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command. A user's mistake gets one line and status 2."""
    parser = _Parser(prog="fastlin", description=fastlin.__doc__)
    parser.add_argument("--version", action="version", version=fastlin.__version__)
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    train.declare(commands.add_parser("train", help="choose, fit and score a model"))
    predict.declare(commands.add_parser("predict", help="write a saved model's predictions as CSV"))
    evaluate.declare(commands.add_parser("evaluate", help="score a saved model on labelled data"))
    bench.declare(commands.add_parser("bench", help="time the kernels beside other libraries"))
    info = commands.add_parser("info", help="show the instruction set, threads and BLAS in use")
    info.set_defaults(run=lambda _: fastlin.show_config())
    arguments = parser.parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings(record=True) as caught:
            arguments.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader has seen enough, as `head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except MemoryError as error:
        printing.tell(f"out of memory. {error}")
        return 2
    except (ArithmeticError, ImportError, OSError, ValueError) as error:
        printing.tell(error)
        return 2
    except KeyboardInterrupt:
        return 130
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        printing.tell(f"warning: {message}")
    return 0
