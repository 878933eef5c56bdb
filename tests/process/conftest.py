import pytest
import scipy.linalg  # noqa: F401  (loads the BLAS that fastlin uses)
from threadpoolctl import threadpool_info, threadpool_limits


@pytest.fixture
def _blas_limit_is_kept():
    with threadpool_limits(3, "blas"):
        yield
        assert {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"} <= {3}
