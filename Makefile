# Each target sets up a virtual environment of its own. All that is needed is Python and a C compiler.
PYTHON ?= python3
DATA ?= digits
SOURCES := setup.py pyproject.toml $(shell find csrc src/fastlin -type f ! -name '*.pyc' ! -name '*.so')

.PHONY: demo test bench lint wheel clean

demo: .venv-demo/installed
	.venv-demo/bin/fastlin train "$(DATA)"

test: .venv-test/installed
	.venv-test/bin/pytest $(ARGS)

bench: .venv-bench/installed
	.venv-bench/bin/fastlin bench $(ARGS)

lint: .venv-lint/installed
	.venv-lint/bin/ruff check
	.venv-lint/bin/ruff format --check
	.venv-lint/bin/mypy

# The wheel is built from the sdist, so that both are known to be whole.
wheel:
	$(PYTHON) -m venv .venv-wheel
	.venv-wheel/bin/pip install --quiet auditwheel build patchelf twine
	rm -rf dist build/wheel
	.venv-wheel/bin/python -m build --outdir build/wheel
	mkdir dist
	mv build/wheel/*.tar.gz dist
ifeq ($(shell uname),Linux)
	PATH="$(CURDIR)/.venv-wheel/bin:$$PATH" auditwheel repair --strip --wheel-dir dist build/wheel/*.whl
else
	mv build/wheel/*.whl dist
endif
	.venv-wheel/bin/twine check --strict dist/*

EXTRAS_demo :=
EXTRAS_test := [test]
EXTRAS_bench := [bench]
EXTRAS_lint := [lint]

.PRECIOUS: .venv-%/installed
.venv-%/installed: $(SOURCES)
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet ".$(EXTRAS_$*)"
	touch $@

clean:
	rm -rf .venv-* build dist src/*.egg-info
