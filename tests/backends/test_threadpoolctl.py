import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import fastlin

pytestmark = pytest.mark.usefixtures("restore_threads")


def test_the_pool_is_listed_once():
    fastlin.set_num_threads(5)
    (pool,) = (entry for entry in threadpool_info() if entry["user_api"] == "fastlin")
    assert (pool["num_threads"], pool["version"]) == (5, fastlin.__version__)


@pytest.mark.parametrize(("user_api", "threads"), [(None, 1), ("fastlin", 1), ("blas", 3)])
def test_a_limit_holds_until_it_is_lifted(user_api, threads):
    fastlin.set_num_threads(3)
    with threadpool_limits(1, user_api):
        assert fastlin.get_num_threads() == threads
    assert fastlin.get_num_threads() == 3
