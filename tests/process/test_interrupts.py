"""A timer on the CPU time runs Ctrl-C's own handler, so that a busy machine does not matter."""

import signal
import time
from functools import partial

import numpy as np
import pytest
from jobs import JOBS, fit, problem

import fastlin

pytestmark = [
    pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs an interval timer"),
    pytest.mark.usefixtures("restore_threads", "_blas_limit_is_kept"),
]


def long_backward(features, classes):
    x, grad = (np.broadcast_to(np.ones(n), (10**11 // features // classes, n)) for n in (features, classes))
    fastlin.linear_backward(grad, x, np.ones((classes, features)), input_grad=False)


LONG_JOBS = {
    "few classes": partial(long_backward, 64, 10),
    "many classes": partial(long_backward, 600, 600),
    "fit": partial(fit, "LogisticRegression", 6000, 500, 30, C=1e4),
    "L1 fit": partial(fit, "LogisticRegression", 6000, 500, 30, C=100, l1_ratio=1),
    "mini-batches": partial(fit, "MiniBatchLogisticRegression", 6000, 500, 30, max_iter=10_000),
    "least squares": partial(fit, "PolynomialRegression", 40_000, 50, 3),
    "k-means": partial(fit, "KMeans", 40_000, 200, 3, n_clusters=500),
    "tree": partial(fit, "DecisionTreeClassifier", 40_000, 200, 30),
}


@pytest.fixture
def _timer_is_ctrl_c():
    before = signal.signal(signal.SIGPROF, signal.default_int_handler)
    yield
    signal.setitimer(signal.ITIMER_PROF, 0)
    signal.signal(signal.SIGPROF, before)


def repeat_until_interrupted(job, cpu_seconds):
    signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
    for _ in range(100):
        job()


@pytest.mark.usefixtures("_timer_is_ctrl_c")
@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("name", LONG_JOBS)
def test_ctrl_c_stops_a_job_within_half_a_second_and_the_next_call_works(name, threads):
    fastlin.set_num_threads(threads)
    expected = JOBS["many classes"](), JOBS["small fit"]()
    if (job := LONG_JOBS[name]).func is fit:  # so that the timer does not fall in these preparations
        getattr(fastlin, job.args[0])
        problem(*job.args[1:])
    started, wait = time.process_time(), 0.4 * threads
    with pytest.raises(KeyboardInterrupt):
        repeat_until_interrupted(job, wait)
    assert time.process_time() - started < wait + 0.5 * threads
    assert (JOBS["many classes"](), JOBS["small fit"]()) == expected
