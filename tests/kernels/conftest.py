import pytest


@pytest.fixture(autouse=True)
def _on_every_isa(isa):
    """Each kernel test runs on every instruction set that the CPU has."""
