import math
import os
import sys

import fresh
import pytest

import fastlin
from fastlin._core import config

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has affinity and quotas")
THREADS = "import fastlin; print(fastlin.get_num_threads())"


@pytest.mark.parametrize(
    ("variables", "threads"),
    [
        ({"FASTLIN_NUM_THREADS": "5", "OMP_NUM_THREADS": "3"}, 5),
        ({"FASTLIN_NUM_THREADS": "", "OMP_NUM_THREADS": "3,2"}, 3),
        ({"FASTLIN_NUM_THREADS": "99999"}, 1024),
    ],
)
def test_the_environment_sets_the_count(variables, threads):
    assert fresh.output_of(THREADS, **variables) == str(threads)


@pytest.mark.parametrize(("name", "value"), [("FASTLIN_NUM_THREADS", "0"), ("FASTLIN_ISA", "mmx")])
def test_a_bad_variable_is_named(name, value):
    error = fresh.python("-c", THREADS, check=False, **{name: value}).stderr.splitlines()[-1]
    assert error.startswith(f"ValueError: {name}")
    assert repr(value) in error


@pytest.mark.parametrize("count", [0, -1, 1025])
def test_a_bad_count_is_refused(count):
    with pytest.raises(ValueError, match=f"from 1 to 1024, not {count}"):
        fastlin.set_num_threads(count)


@linux_only
def test_affinity_limits_the_count():
    assert (
        fresh.output_of(f"import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); {THREADS}")
        == "1"
    )


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 1.5),
        ("0::/", {"cpu.max": "max 100000"}, math.inf),
        ("0::/pod/box", {"pod/cpu.max": "200000 100000", "pod/box/cpu.max": "400000 100000"}, 2),
        ("0::/pod/box", {"other/cpu.max": "100000 100000"}, math.inf),
        ("4:cpu,cpuacct:/hidden", {"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 0.5),
        ("4:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, math.inf),
        ("3:cpuset:/box", {"cpu/box/cpu.cfs_quota_us": "1", "cpu/box/cpu.cfs_period_us": "1"}, math.inf),
    ],
)
def test_quotas_are_read_from_both_versions_of_control_groups(tmp_path, membership, files, cores):
    for name, text in {**files, "membership": membership}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert config.quota_cores(str(tmp_path), str(tmp_path / "membership")) == cores


@linux_only
@pytest.mark.parametrize(("cores", "threads"), [(0.5, 1), (3, 3), (math.inf, 64)])
def test_a_quota_limits_the_count(monkeypatch, cores, threads):
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)))
    monkeypatch.setattr(config, "quota_cores", lambda: cores)
    assert config.default_threads() == threads


def test_a_joblib_worker_keeps_to_its_share():
    output = fresh.output_of("""
        import joblib

        def threads():
            import fastlin
            return fastlin.get_num_threads()

        counts = joblib.Parallel(n_jobs=2)(joblib.delayed(threads)() for _ in range(2))
        print(counts == [max(1, joblib.cpu_count() // 2)] * 2)
    """)
    assert output == "True"


@linux_only
def test_no_more_threads_start_than_allowed():
    output = fresh.output_of("""
        import os
        import numpy as np
        import fastlin

        before = len(os.listdir("/proc/self/task"))
        for threads, rows in (4, 1), (1, 5000), (3, 5000):
            fastlin.set_num_threads(threads)
            fastlin.softmax(np.ones((rows, 100)))
            print(len(os.listdir("/proc/self/task")) - before)
    """)
    assert output.split() == ["0", "0", "2"]
