"""Each runtime behind one call: NumPy arrays in, a list of NumPy arrays out, at full precision.

This module is loaded by the process being measured, so at its top it imports only what NumPy already has.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

Run = Callable[[], list[np.ndarray]]


class Job(NamedTuple):
    """All that a runtime is told, worked out beforehand so that none has to read the model twice."""

    path: str  # the model, in the runtime's own format
    threads: int
    feeds: dict[str, np.ndarray]  # in the graph's order
    outputs: list[str]
    free_dimensions: dict[str, int]


def micrort(job: Job) -> Run:
    import micrort

    model, feeds = micrort.load(job.path, threads=job.threads), job.feeds
    return lambda: list(model.run(feeds).values())


def onnxruntime(job: Job, *, optimise: bool = True) -> Run:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = job.threads
    options.log_severity_level = 3
    if not optimise:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    for name, size in job.free_dimensions.items():
        options.add_free_dimension_override_by_name(name, size)
    session, feeds = ort.InferenceSession(job.path, options, providers=["CPUExecutionProvider"]), job.feeds
    return lambda: session.run(None, feeds)


def openvino(job: Job) -> Run:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # OpenVINO then uses its silent stub
    import openvino as ov

    core, feeds = ov.Core(), job.feeds
    model = core.read_model(job.path)
    model.reshape({name: list(array.shape) for name, array in feeds.items()})
    settings = {
        "INFERENCE_NUM_THREADS": job.threads,
        "INFERENCE_PRECISION_HINT": "f32",  # it would otherwise drop to bfloat16 unasked
        "PERFORMANCE_HINT": "LATENCY",
    }
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda: list(request.infer(feeds, share_inputs=True).values())


def litert(job: Job) -> Run:
    """LiteRT with its default delegate, XNNPACK."""
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(job.path, num_threads=job.threads)
    interpreter.allocate_tensors()
    inputs = [detail["index"] for detail in interpreter.get_input_details()]
    outputs = [detail["index"] for detail in interpreter.get_output_details()]
    feeds = list(zip(inputs, job.feeds.values(), strict=True))

    def run() -> list[np.ndarray]:
        for index, array in feeds:
            interpreter.set_tensor(index, array)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in outputs]

    return run


def ncnn(job: Job) -> Run:
    import ncnn

    net = ncnn.Net()
    net.opt.num_threads = job.threads
    net.opt.use_fp16_storage = net.opt.use_bf16_storage = net.opt.use_vulkan_compute = False
    if net.load_param(job.path) or net.load_model(job.path.removesuffix(".param") + ".bin"):
        raise RuntimeError("ncnn cannot load the converted model")
    # The converter numbers the inputs and drops their batch axis.
    feeds = [(f"in{i}", array[0]) for i, array in enumerate(job.feeds.values())]
    outputs = sorted(net.output_names())

    def run() -> list[np.ndarray]:
        with net.create_extractor() as extractor:
            for name, array in feeds:
                extractor.input(name, ncnn.Mat(array))
            return [np.array(extractor.extract(name)[1]) for name in outputs]

    return run


def mnn(job: Job) -> Run:
    from MNN import expr, nn

    manager = nn.create_runtime_manager(({"backend": "CPU", "numThread": job.threads, "precision": "high"},))
    module = nn.load_module_from_file(
        job.path, list(job.feeds), job.outputs, runtime_manager=manager, shape_mutable=False
    )
    inputs = [expr.const(array, list(array.shape), expr.NCHW, expr.float) for array in job.feeds.values()]
    return lambda: [expr.convert(output, expr.NCHW).read().copy() for output in module.forward(inputs)]


class Runtime(NamedTuple):
    title: str
    load: Callable[[Job], Run]
    format: str
    packages: tuple[str, ...]  # the runtime, then its converter if that comes apart


RUNTIMES = {
    "micrort": Runtime("micrort", micrort, "onnx", ("micrort",)),
    "onnxruntime": Runtime("ONNX Runtime", onnxruntime, "onnx", ("onnxruntime",)),
    "openvino": Runtime("OpenVINO", openvino, "onnx", ("openvino",)),
    "litert": Runtime("LiteRT", litert, "tflite", ("ai_edge_litert",)),
    "ncnn": Runtime("ncnn", ncnn, "ncnn", ("ncnn", "pnnx")),
    "mnn": Runtime("MNN", mnn, "mnn", ("MNN",)),
}
