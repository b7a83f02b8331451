"""Small ONNX models for tests, and the ways to check them.

    net = Net()
    x = net.input((1, 3, 8, 8))
    y = net.Relu(net.conv(x, 16, 3, pads=[1, 1, 1, 1]) + 0.5)
    plan = net.check(y)        # every kernel set and thread count, against the reference backend
    net.check_with_ort(y)      # both backends, against ONNX Runtime

Any capitalised attribute of a Net is the operator of that name. Its arguments are tensors, None for an input that is
left out, or anything that NumPy takes, which becomes a constant; Python floats are float32.
"""

import contextlib
import ctypes
import math
import mmap
import os
import re
from dataclasses import dataclass
from functools import partial
from unittest import mock

import numpy as np
import onnx
from onnx import helper, numpy_helper

import micrort
from micrort import engine
from micrort.compiler.free_sizes import Compiler
from micrort.frontend.ops import all_readers
from micrort.ir.dtypes import RUNNABLE
from micrort.runtime.contexts import Contexts
from micrort.runtime.executable import Executable

# MICRORT_TEST_SETS, a list with commas, leaves out the sets that another run has tested.
KERNEL_SETS = os.environ.get("MICRORT_TEST_SETS", ",".join(engine.kernel_sets())).split(",")
if "avx512bf16" in KERNEL_SETS and "avx512" in KERNEL_SETS:
    KERNEL_SETS.remove("avx512")  # It is the same code, but for steps that allow bfloat16.
INTEGER_SETS = {"avx512bf16", "avx512", "avxvnni", "neoni8mm"}  # which run float32 steps as another set does
OPERATORS = set(all_readers())  # as (domain, name)
RUNNABLE_TYPES = set(RUNNABLE)  # by NumPy's names
TOLERANCE = 2e-5  # of the largest expected magnitude
MANY_CORES = 256  # so that work is divided among more threads than the machine may have cores

_LIBC = ctypes.CDLL(None)


@dataclass(eq=False)
class Tensor:
    net: "Net"
    name: str
    type: onnx.TypeProto  # for the net's own feeds, whatever dimensions are declared free

    @property
    def shape(self):
        return tuple(dim.dim_value if dim.HasField("dim_value") else None for dim in self.type.tensor_type.shape.dim)

    @property
    def dtype(self):
        return helper.tensor_dtype_to_np_dtype(self.type.tensor_type.elem_type)

    def _arithmetic(operator, reflected=False):
        def method(self, other):
            other = other if isinstance(other, Tensor) else np.asarray(other, self.dtype)
            return self.net.node(operator, *((other, self) if reflected else (self, other)))

        return method

    __array_ufunc__ = None
    __add__, __sub__, __mul__, __truediv__ = map(_arithmetic, ["Add", "Sub", "Mul", "Div"])
    __radd__, __rsub__, __rmul__, __rtruediv__ = map(_arithmetic, ["Add", "Sub", "Mul", "Div"], [True] * 4)


class Net:
    def __init__(self, opset=20, seed=0):
        self.opsets = {"": opset}
        self.rng = np.random.default_rng(seed)
        self.feeds, self.inputs, self.constants, self.nodes = {}, [], {}, []

    def random(self, shape, dtype=np.float32):
        """Floats from the standard normal; integers from -128 to 127, or 0 to 255."""
        kind = np.dtype(dtype).kind
        if kind in "biu":
            low, high = {"b": (0, 2), "i": (-128, 128), "u": (0, 256)}[kind]
            return np.asarray(self.rng.integers(low, high, shape)).astype(dtype)
        return np.asarray(self.rng.standard_normal(shape)).astype(dtype)

    def input(self, value, dtype=np.float32, *, name=None, declared=...):
        """Fed with an array, or at random if `value` is a shape. `declared` is the file's shape, such as ("N", 3)."""
        array = value if isinstance(value, np.ndarray) else self.random(value, dtype)
        name = name or (f"x{len(self.feeds)}" if self.feeds else "x")
        self.feeds[name] = array
        self.inputs.append(
            helper.make_value_info(name, _type(array.dtype, array.shape if declared is ... else declared))
        )
        return Tensor(self, name, _type(array.dtype, array.shape))

    def constant(self, value):
        array = np.asarray(value)
        if array.dtype == np.float64 and not isinstance(value, np.ndarray):
            array = array.astype(np.float32)
        name = f"c{len(self.constants)}"
        self.constants[name] = numpy_helper.from_array(array, name)
        return Tensor(self, name, _type(array.dtype, array.shape))

    def weights(self, *shape):
        """Scaled so that a sum over all axes but the first is about as large as what it sums."""
        return self.random(shape) / np.float32(math.sqrt(max(math.prod(shape[1:]), 1)))

    def node(self, operator, *inputs, outputs=1, name=None, domain="", **attributes):
        """The node's tensor, or a list if it has several. `name` names the node and its first tensor."""
        inputs = [x if x is None or isinstance(x, Tensor) else self.constant(x) for x in inputs]
        name = name or f"{operator.lower()}{len(self.nodes)}"
        names = [name, *(f"{name}_{number}" for number in range(1, outputs))]
        sources = [x.name if x else "" for x in inputs]
        self.nodes.append(helper.make_node(operator, sources, names, name, domain=domain, **attributes))
        self.opsets.setdefault(domain, 1)
        types = self._infer(self.nodes[-1], {x.name: x.type for x in inputs if x})
        tensors = [Tensor(self, name, types.get(name, onnx.TypeProto())) for name in names]
        return tensors[0] if outputs == 1 else tensors

    def __getattr__(self, operator):
        if not operator[0].isupper():
            raise AttributeError(operator)
        return partial(self.node, operator)

    def conv(self, x, channels, size=1, *, group=1, bias=True, **attributes):
        """With random weights. `size` is a number, or one for each axis."""
        size = [size] * (len(x.shape) - 2) if isinstance(size, int) else size
        terms = [self.weights(channels, x.shape[1] // group, *size), *([self.weights(channels)] if bias else [])]
        return self.Conv(x, *terms, group=group, **attributes)

    def _infer(self, node, types):
        """Nothing where ONNX cannot tell or objects, since tests build wrong models too."""
        if any(map(_is_too_long_for_a_shape, types.values())):
            return {}  # onnx 1.19 would make a dimension for each element, until the memory runs out.
        if any(attribute.name == "strides" and 0 in attribute.ints for attribute in node.attribute):
            return {}  # onnx 1.19 would divide by it, and end the process.
        with contextlib.suppress(Exception):
            schema = onnx.defs.get_schema(node.op_type, self.opsets[node.domain], node.domain)
            data = {name: self.constants[name] for name in types if name in self.constants}
            opsets = [helper.make_opsetid(*item) for item in self.opsets.items()]
            return onnx.shape_inference.infer_node_outputs(schema, node, types, data, opset_imports=opsets)
        return {}

    def proto(self, *outputs):
        """With these outputs, or else the last node's. Their shapes are left undeclared."""
        names = [y.name for y in outputs] or self.nodes[-1].output
        declared = [onnx.ValueInfoProto(name=name) for name in names]
        graph = helper.make_graph(self.nodes, "test", self.inputs, declared, self.constants.values())
        opsets = [helper.make_opsetid(*item) for item in self.opsets.items()]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def load(self, *tensors, **options):
        return micrort.load(self.proto(*tensors), **options)

    def run(self, *tensors, **options):
        """As calling a model gives them: one array, or a tuple."""
        return self.load(*tensors, **options)(*self.feeds.values())

    def check(self, *outputs, **options):
        return check(self.proto(*outputs), self.feeds, **options)

    def check_with_ort(self, *outputs, **options):
        return check_with_ort(self.proto(*outputs), self.feeds, **options)


def _is_too_long_for_a_shape(type_proto):
    tensor = type_proto.tensor_type
    sizes = [dim.dim_value for dim in tensor.shape.dim]
    return tensor.elem_type == onnx.TensorProto.INT64 and len(sizes) == 1 and sizes[0] > 2**24


def _type(dtype, shape):
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


@contextlib.contextmanager
def kernel_set(name):
    """Plans made within use this set."""
    micrort.isa.cache_clear()
    try:
        with mock.patch.dict(os.environ, MICRORT_ISA=name):
            yield
    finally:
        micrort.isa.cache_clear()


@contextlib.contextmanager
def cores(count):
    """Plans made within are made as if the process could reach that many cores."""
    with (
        mock.patch("micrort.runtime.executable.reachable_cores", lambda: count),
        mock.patch("micrort.runtime.flows.reachable_cores", lambda: count),
    ):
        yield


def machine_memory(size):
    """Returns a context in which the engine takes plans as if the machine had that many bytes."""
    return mock.patch("micrort.runtime.executable.memory_ceiling", lambda max_memory: size)


def eager_chains():
    """Returns a context in which the planner chains all that it can, whether or not that pays."""
    return mock.patch("micrort.compiler.plan.chain_cost.CYCLES_PER_BYTE_SAVED", 100)


def guarded(array, at_end=True):
    """A copy that ends where a forbidden page begins, or begins where one ends."""
    page = mmap.PAGESIZE
    room = -(-array.nbytes // page) * page
    block = np.frombuffer(mmap.mmap(-1, room + 2 * page, flags=mmap.MAP_PRIVATE), np.uint8)
    for offset in (0, page + room):
        assert _LIBC.mprotect(ctypes.c_void_p(block.ctypes.data + offset), ctypes.c_size_t(page), 0) == 0
    start = page + (room - array.nbytes if at_end else 0)
    copy = block[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def run_guarded(model, feeds, like, at_end):
    """All memory lies against forbidden pages, and what the run must write first is full of NaN."""

    def poison(size):
        return guarded(np.full(size, 0xFF, np.uint8), at_end)

    out = {name: poison(y.nbytes).view(y.dtype).reshape(y.shape) for name, y in like.items()}
    with (
        mock.patch.object(Contexts, "make", lambda self, size: poison(size)),
        mock.patch("micrort.runtime.flows.allocate", poison),
    ):
        return model.run({name: guarded(x, at_end) for name, x in feeds.items()}, out)


def check(
    proto, feeds, *, expected=None, tolerance=TOLERANCE, threads=(1, 2, 3), sets=KERNEL_SETS, divided=False, **options
):
    """Each kernel set agrees with the reference, and gives the same bits on any thread count. Returns the plan.

    Runs after the first are guarded. `divided` insists that the model is large enough to use all its threads.
    """
    expected = expected or micrort.load(proto, backend="reference", **options).run(feeds)
    loaded = model = None
    for name in sets:
        if name in INTEGER_SETS and loaded and not (_is_quantized(proto) or options.get("arithmetic")):
            continue
        with kernel_set(name), cores(MANY_CORES):
            for number, count in enumerate(threads):
                if loaded is None:
                    loaded = model = micrort.load(proto, threads=count, **options)
                else:
                    model = restarted(model, count)
                if number == 0:
                    assert_close(first := model.run(feeds), expected, tolerance, name)
                else:
                    assert_same(run_guarded(model, feeds, first, number % 2), first, f"{name} on {count} threads")
                if divided:
                    assert model.plan.threads == count
    return loaded.plan


def _is_quantized(proto):
    return any(re.search("Quant|QLinear|Integer|QGemm|MaxPool", node.op_type) for node in proto.graph.node)


@contextlib.contextmanager
def recorded_plans():
    """Yields a list of the plans that the engine takes within, for tests that need more than `model.plan` shows."""
    plans = []

    def record(self, plan, *others):
        plans.append(plan)
        take(self, plan, *others)

    take = Executable.__init__
    with mock.patch.object(Executable, "__init__", record):
        yield plans


@contextlib.contextmanager
def compilations():
    """Yields a list that gets "template" or "plan" for each that a model with free sizes has to compile within."""
    made = []

    def noting(kind, make):
        return lambda *arguments: made.append(kind) or make(*arguments)

    with (
        mock.patch.object(Compiler, "template_for", noting("template", Compiler.template_for)),
        mock.patch.object(Compiler, "plan_for", noting("plan", Compiler.plan_for)),
    ):
        yield made


def restarted(model, threads):
    """Returns the same model on the current kernel set, made from what it would pickle and so not compiled again."""
    make, (wrapper, description, settings, sources) = model.__reduce__()
    return make(wrapper.contents, description, settings._replace(threads=threads), sources)


def run_ort(proto, feeds):
    """Runs a model on ONNX Runtime, with its optimisations off. Without that package the test fails."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.enable_mem_reuse = False  # which trusts that two dimensions with one name are equal
    session = ort.InferenceSession(proto.SerializeToString(), options, providers=["CPUExecutionProvider"])
    return dict(zip([output.name for output in proto.graph.output], session.run(None, feeds)))


def check_with_ort(proto, feeds, *, tolerance=TOLERANCE):
    """Both backends agree with ONNX Runtime. Returns the plan."""
    expected = run_ort(proto, feeds)
    assert_close(micrort.load(proto, backend="reference").run(feeds), expected, tolerance, "reference")
    return check(proto, feeds, expected=expected, tolerance=tolerance, threads=(1,))


def assert_close(actual, expected, tolerance=TOLERANCE, label="", least_scale=0):
    """Of arrays, or dicts of them. Shapes, types, integers, infinities and NaNs must match exactly.

    `least_scale` is the size of the terms, for results that may be what little is left when those cancel.
    """
    for name, a, b in _pairs(actual, expected, label):
        if b.dtype.kind in "biu":
            np.testing.assert_array_equal(a, b, name)
        else:
            a, b = a.astype(np.float64), b.astype(np.float64)
            scale = np.abs(b[np.isfinite(b)]).max(initial=least_scale)
            np.testing.assert_allclose(a, b, rtol=0, atol=tolerance * scale, err_msg=name)


def assert_same(actual, expected, label=""):
    """Bit for bit."""
    for name, a, b in _pairs(actual, expected, label):
        np.testing.assert_array_equal(a, b, name)
        same_bits = a.tobytes() == b.tobytes()
        assert same_bits, f"{name}: zeros or NaNs differ"


def _pairs(actual, expected, label):
    if not isinstance(expected, dict):
        actual, expected = {"": actual}, {"": expected}
    assert list(actual) == list(expected), label
    for name, array in expected.items():
        assert (actual[name].shape, actual[name].dtype) == (array.shape, array.dtype), f"{label} {name}"
        yield f"{label} {name}", actual[name], array


def kinds(plan):
    return [step.kind for step in plan.steps]


def methods(plan):
    return [step.method for step in plan.steps]
