"""micrort as an `onnx.backend`, which is how ONNX's own tests drive a runtime."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from micrort.errors import InputError, UnsupportedError
from micrort.loader import load
from micrort.model import Model

__all__ = ["Backend", "BackendRep", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]


class BackendRep(base.BackendRep):
    """A loaded model, behind the interface of `onnx.backend`."""

    def __init__(self, model: Model) -> None:
        self.model = model

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Run the model on a dict by name, a list by position, or its only input."""
        if not isinstance(inputs, Mapping):
            inputs = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(inputs) != len(self.model.inputs):
                raise InputError(f"{len(inputs)} inputs were given, but the model takes {len(self.model.inputs)}")
            inputs = {info.name: value for info, value in zip(self.model.inputs, inputs)}
        results = self.model.run(inputs)
        names = [info.name for info in self.model.outputs]
        return base.namedtupledict("Outputs", names)(*(results[name] for name in names))


class Backend(base.Backend):
    """Loads models for `onnx.backend`. Keyword arguments go to `micrort.load`."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.split(":")[0] == "CPU"

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        if not cls.supports_device(device):
            raise UnsupportedError(f"micrort runs on the CPU, not on {device}")
        return BackendRep(load(model, **kwargs))

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        try:
            cls.prepare(model, device, **kwargs)
        except UnsupportedError:
            return False
        return True

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[Any] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Run one node, as a model of its own."""
        feeds = dict(zip(filter(None, node.input), map(np.asarray, inputs)))
        declared_inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in feeds.items()
        ]
        declared_outputs = [helper.make_empty_tensor_value_info(name) for name in filter(None, node.output)]
        graph = helper.make_graph([node], node.op_type, declared_inputs, declared_outputs)
        opset = helper.make_opsetid("", kwargs.pop("opset_version", onnx.defs.onnx_opset_version()))
        return cls.prepare(helper.make_model(graph, opset_imports=[opset]), device, **kwargs).run(feeds)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
