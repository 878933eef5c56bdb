"""The ``fastlin`` command: arguments and printing only."""

import argparse
import sys
from collections.abc import Sequence
from typing import NoReturn

import fastlin
from fastlin.cli import bench


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}\n")


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command. A user's mistake gets one line and status 2."""
    parser = _Parser(prog="fastlin", description=fastlin.__doc__)
    parser.add_argument("--version", action="version", version=fastlin.__version__)
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    bench.declare(commands.add_parser("bench", help="time the kernels beside other libraries"))
    info = commands.add_parser("info", help="show the instruction set, threads and BLAS in use")
    info.set_defaults(run=lambda _: fastlin.show_config())
    arguments = parser.parse_args(argv)
    try:
        arguments.run(arguments)
    except (ArithmeticError, MemoryError, OSError, ValueError) as error:
        print("fastlin:", *str(error).split(), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0
