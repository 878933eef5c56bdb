"""CIFAR-10 on two one-thread Dask workers, and against dask-ml where that is installed.

Usage: `python bench/cluster.py`, with CIFAR-10 in $FASTLIN_DATA or in the download cache.
"""

import importlib.util
import time

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait

import fastlin
from fastlin._bench.models.jobs import Job

BLOCKS = 8


def timed(fit, runs):
    """The median seconds, and the model."""
    seconds = []
    for _ in range(runs):
        start, model = time.perf_counter(), fit()
        seconds.append(time.perf_counter() - start)
    return float(np.median(seconds)), model


def spread(client, array):
    blocks = np.array_split(array, BLOCKS)
    futures = client.scatter(blocks, hash=False)
    lazy = [
        da.from_delayed(future, block.shape, block.dtype)
        for future, block in zip(futures, blocks, strict=True)
    ]
    whole = da.concatenate(lazy).persist()
    wait(whole)
    return whole


def cifar(client):
    x, y = Job("logistic", "cifar10", {}).inputs()
    for place, rows, labels in [("in process", x, y), ("on Dask", spread(client, x), spread(client, y))]:
        seconds, model = timed(
            lambda rows=rows, labels=labels: fastlin.LogisticRegression().fit(rows, labels), 3
        )
        print(f"CIFAR-10 {place}: {seconds:.2f} s, objective {model.loss_curve_[-1]:.7f}")


def binary(client, name, x, y):
    """dask-ml penalises the intercept, so there is none. Its default, ADMM, is far slower than L-BFGS."""
    from dask_ml.linear_model import LogisticRegression

    rows, labels = spread(client, x), spread(client, y)
    rivals = {
        "fastlin": fastlin.LogisticRegression(fit_intercept=False),
        "dask-ml": LogisticRegression(fit_intercept=False, solver="lbfgs", tol=1e-6),
    }
    for rival, model in rivals.items():
        seconds, _ = timed(lambda model=model: model.fit(rows, labels), 3 if rival == "fastlin" else 1)
        coef = np.ravel(model.coef_).astype(float)
        objective = (
            np.logaddexp(0, (1 - 2 * y) * fastlin.linear(x, coef[None])[:, 0]).sum() + coef @ coef / 2
        ) / len(y)
        print(f"{name}, {rival}: {seconds:.2f} s, objective {objective:.7f}")


if __name__ == "__main__":
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        cifar(client)
        if importlib.util.find_spec("dask_ml"):
            binary(client, "400000x100", *Job("logistic", "400000x100x2", {}, dtype="float64").inputs())
            x, y = Job("logistic", "cifar10", {}).inputs()
            binary(client, "CIFAR-10 vehicles", x, np.isin(y, [0, 1, 8, 9]).astype(int))
