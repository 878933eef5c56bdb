# cython: language_level=3, boundscheck=False, wraparound=False
"""Gradient descent in Cython, with fastlin's fused gradient called without the GIL.

    cythonize -i cython_caller.pyx
    python -c "import cython_caller; cython_caller.main()"
"""

from libc.stdint cimport int64_t

from fastlin.cython_api cimport OK, LossOptions, linear_cross_entropy_grad_f32

import numpy as np

import fastlin
from fastlin.cython_api import Status


def train(const float[:, ::1] x, const int64_t[::1] labels, Py_ssize_t classes, int steps, float rate):
    cdef Py_ssize_t rows = x.shape[0], features = x.shape[1], i, j
    if labels.shape[0] != rows:
        raise ValueError("there must be one label per row")
    cdef float[:, ::1] weight = np.zeros((classes, features), np.float32), grad_weight = weight.copy()
    cdef float[::1] bias = np.zeros(classes, np.float32), grad_bias = bias.copy()
    cdef LossOptions options = LossOptions(NULL, NULL, NULL, NULL, 0, 0, False, False)
    cdef double loss
    cdef int status = OK
    options.label_smoothing = 0.01
    with nogil:
        for _ in range(steps):
            status = linear_cross_entropy_grad_f32(
                &x[0, 0], &weight[0, 0], &bias[0], &labels[0], &options,
                rows, features, classes,
                &loss, NULL, &grad_weight[0, 0], &grad_bias[0],
            )
            if status != OK:
                break
            for i in range(classes):
                bias[i] -= rate * grad_bias[i]
                for j in range(features):
                    weight[i, j] -= rate * grad_weight[i, j]
    if status != OK:
        raise RuntimeError(f"the kernel failed with {Status(status).name}")
    return np.asarray(weight), np.asarray(bias)


def main():
    data = fastlin.datasets.load("digits")
    x_train = np.ascontiguousarray(data.x_train / 16, np.float32)
    weight, bias = train(x_train, data.y_train.astype(np.int64), len(data.class_names), 500, 1.0)
    predictions = fastlin.linear(data.x_test / 16, weight, bias).argmax(1)
    print(f"test accuracy {np.mean(predictions == data.y_test):.3f}")
