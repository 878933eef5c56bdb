"""Private memory that large jobs need beyond their inputs. Linux only: `python bench/memory.py`."""

import multiprocessing
import re
import tempfile
import threading
from pathlib import Path

import numpy as np

import fastlin
from fastlin._bench.cases import Case

ROWS, FEATURES = 1_000_000, 250
FITS = {
    "LogisticRegression": {},
    "LinearRegression": {},
    "PCA": {"n_components": 10},
    "KMeans": {"n_clusters": 10, "max_iter": 10},
}


def private_bytes():
    return 1024 * int(re.search(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def peak_growth(call):
    """The call's result, and the most that private memory grew, sampled every millisecond."""
    samples, done = [private_bytes()], threading.Event()

    def watch():
        while not done.wait(0.001):
            samples.append(private_bytes())

    (watcher := threading.Thread(target=watch)).start()
    result = call()
    done.set()
    watcher.join()
    return result, max(samples) - samples[0]


def fused_gradient():
    case = Case("linear_cross_entropy_grad", 8192, 768, 50000)
    inputs = case.inputs()
    fastlin.linear(inputs[0][:64], inputs[1])  # loads BLAS
    result, growth = peak_growth(lambda: fastlin.linear_cross_entropy_grad(*inputs))
    print(f"{case.name}: {(growth - result.grad_weight.nbytes) / 1e6:.0f} MB beyond its results")


def mapped_fit(name, path):
    x, model = np.load(path, mmap_mode="r"), getattr(fastlin, name)(**FITS[name])
    y = (x[:, :10] + np.random.default_rng(0).gumbel(size=(ROWS, 10))).argmax(1)
    _, growth = peak_growth(lambda: model.fit(x, y))
    print(f"{name} on {x.nbytes / 1e6:.0f} MB, memory-mapped: {growth / 1e6:.0f} MB")


def in_a_fresh_process(function, *arguments):
    process = multiprocessing.get_context("spawn").Process(target=function, args=arguments)
    process.start()
    process.join()


if __name__ == "__main__":
    in_a_fresh_process(fused_gradient)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "x.npy")
        np.save(path, np.random.default_rng(0).standard_normal((ROWS, FEATURES), np.float32))
        for name in FITS:
            in_a_fresh_process(mapped_fit, name, path)
