import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import fastlin
from fastlin._core import native

settings.register_profile(
    "fastlin",
    max_examples=int(os.environ.get("FASTLIN_TEST_EXAMPLES", "60")),
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("fastlin")


@pytest.fixture(params=native.usable_isas())
def isa(request):
    before = native.selected_isa()
    native.select_isa(request.param)
    yield request.param
    native.select_isa(before)


@pytest.fixture(params=[np.float32, np.float64], ids=["f32", "f64"])
def dtype(request):
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def restore_threads():
    before = fastlin.get_num_threads()
    yield
    fastlin.set_num_threads(before)


@pytest.fixture(scope="session")
def real_data():
    if "FASTLIN_DATA" not in os.environ:
        pytest.skip("set FASTLIN_DATA to a folder of real data (see docs/contributing.md)")
    return Path(os.environ["FASTLIN_DATA"])


@pytest.fixture(scope="session")
def cifar(real_data):
    return fastlin.datasets.load(real_data / "cifar-10-batches-bin")


@pytest.fixture(scope="session")
def fashion():
    from fastlin.datasets.named import FASHION_DEBIAN_FOLDER

    if not FASHION_DEBIAN_FOLDER.is_dir():
        pytest.skip("install Debian's dataset-fashion-mnist")
    return fastlin.datasets.load("fashion-mnist")
