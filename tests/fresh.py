"""Running code in a new Python process."""

import os
import subprocess
import sys
import textwrap

_OUR_VARIABLES = ("FASTLIN_NUM_THREADS", "FASTLIN_ISA", "OMP_NUM_THREADS")


def python(*arguments, before=(), cwd=None, check=True, **variables):
    """The finished process, started with fastlin's defaults. `before` is a command to run it under."""
    environment = {name: value for name, value in os.environ.items() if name not in _OUR_VARIABLES}
    process = subprocess.run(
        [*before, sys.executable, *arguments],
        env=environment | variables,
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert process.returncode == 0 or not check, process.stdout + process.stderr
    return process


def output_of(code, **options):
    return python("-c", textwrap.dedent(code), **options).stdout.strip()
