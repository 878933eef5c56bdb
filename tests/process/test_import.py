import platform
import shutil
import sys

import fresh
import pytest


def test_the_kernels_import_only_numpy_and_threadpoolctl():
    output = fresh.output_of("""
        import sys
        import numpy
        before = set(sys.modules)
        import fastlin
        fastlin.linear_cross_entropy_grad([[1.0]], [[1.0], [2.0]], None, [0])
        files = {name for name in set(sys.modules) - before if getattr(sys.modules[name], "__file__", None)}
        print(*{name.partition(".")[0] for name in files} - sys.stdlib_module_names - {"numpy"})
    """)
    assert set(output.split()) == {"fastlin", "threadpoolctl"}


def test_subnormals_survive_the_import_and_a_call():
    output = fresh.output_of("""
        import numpy as np
        import fastlin
        import fastlin.cython_api
        fastlin.softmax(np.float32([[0, -95]] * 100_000))
        print(np.float32(1e-38) / np.float32(10) > 0, np.float32(1e-40) * np.float32(1e10) > 0)
    """)
    assert output == "True True"


@pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="emulates x86-64 Linux")
@pytest.mark.parametrize(("cpu", "usable"), [("Nehalem", "generic"), ("Haswell", "avx2 generic")])
def test_an_older_cpu_gets_kernels_that_it_can_run(cpu, usable):
    if not shutil.which("qemu-x86_64"):
        pytest.skip("install qemu-user")
    output = fresh.output_of(
        """
        import numpy as np
        import fastlin

        for dtype in np.float32, np.float64:
            x = np.ones((300, 70), dtype)
            loss = fastlin.linear_cross_entropy_grad(x, x[:10], None, np.arange(300) % 10).loss
            assert np.isclose(loss, np.log(10)) and np.allclose(fastlin.softmax(x), 1 / 70)
        print(*fastlin._core.native.usable_isas())
    """,
        before=["qemu-x86_64", "-cpu", cpu],
        OPENBLAS_CORETYPE=cpu,
    )
    assert output == usable
