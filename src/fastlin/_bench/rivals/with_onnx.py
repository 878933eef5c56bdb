"""ONNX Runtime, with a layer's weights as constants that it may pack ahead of time."""

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

from fastlin._bench.rivals import Call

_NODES = {"linear": "Gemm", "softmax": "Softmax", "log_softmax": "LogSoftmax", "sigmoid": "Sigmoid"}


def prepare(op: str, inputs: tuple[np.ndarray, ...], threads: int) -> Call | None:
    if op not in _NODES:
        return None
    x, *constants = inputs
    names = ["weight", "bias"][: len(constants)]
    node = helper.make_node(_NODES[op], ["x", *names], ["y"], transB=1 if constants else None)
    element = helper.np_dtype_to_tensor_dtype(x.dtype)
    graph = helper.make_graph(
        [node],
        op,
        [helper.make_tensor_value_info("x", element, x.shape)],
        [helper.make_tensor_value_info("y", element, None)],
        list(map(numpy_helper.from_array, constants, names)),
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    runner = onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    feed = {"x": x}
    return lambda: runner.run(["y"], feed)
