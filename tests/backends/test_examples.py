import runpy
import shutil
from pathlib import Path

import fresh
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


def assert_learns(output):
    assert float(output.removeprefix("test accuracy")) > 0.88


@pytest.mark.parametrize("name", sorted(path.stem for path in EXAMPLES.glob("*.py")))
def test_python_examples_learn_the_digits(name, capsys):
    pytest.importorskip(name.partition("_")[0])
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    assert_learns(capsys.readouterr().out)


def test_the_cython_example_builds_against_the_installed_package(tmp_path):
    pytest.importorskip("Cython")
    shutil.copy(EXAMPLES / "cython_caller.pyx", tmp_path)
    fresh.python("-m", "Cython.Build.Cythonize", "-i", "cython_caller.pyx", cwd=tmp_path, CFLAGS="-O0")
    assert_learns(fresh.output_of("import cython_caller; cython_caller.main()", cwd=tmp_path))
