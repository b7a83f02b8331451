"""Export timm/resnet18.a1_in1k from Hugging Face to ONNX, with the names of its 1,000 ImageNet classes.

    pip install huggingface_hub safetensors onnx
    python tools/export_resnet18.py resnet18
    micrort infer resnet18/model.onnx photo.jpg --labels resnet18/labels.txt --resize crop \\
        --mean 0.485,0.456,0.406 --std 0.229,0.224,0.225

The graph is written straight from the published weights (47 MB, Apache-2.0), so PyTorch isn't needed.
"""

from __future__ import annotations

import argparse
import json
from pathlib import Path
from typing import Any

import onnx
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from safetensors.numpy import load_file

WEIGHTS_REPOSITORY = "timm/resnet18.a1_in1k"
# timm's repositories don't name their classes. This one has the same classes in the same order.
LABELS_REPOSITORY = "microsoft/resnet-50"


class ResNetWriter:
    """Collects the nodes of a ResNet. Each method adds a layer and returns the name of its result."""

    def __init__(self, weights: dict[str, NDArray[Any]]) -> None:
        self.weights = weights
        self.nodes: list[onnx.NodeProto] = []

    def node(self, operator: str, name: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(operator, inputs, [name], name=name, **attributes))
        return name

    def conv_norm(self, x: str, conv: str, norm: str, stride: int) -> str:
        kernel = self.weights[f"{conv}.weight"].shape[-1]
        window = {"kernel_shape": [kernel] * 2, "strides": [stride] * 2, "pads": [kernel // 2] * 4}
        x = self.node("Conv", conv, x, f"{conv}.weight", **window)
        statistics = [f"{norm}.{part}" for part in ("weight", "bias", "running_mean", "running_var")]
        return self.node("BatchNormalization", norm, x, *statistics)

    def block(self, x: str, name: str, stride: int) -> str:
        y = self.node("Relu", f"{name}.act1", self.conv_norm(x, f"{name}.conv1", f"{name}.bn1", stride))
        y = self.conv_norm(y, f"{name}.conv2", f"{name}.bn2", 1)
        if stride != 1:
            x = self.conv_norm(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return self.node("Relu", f"{name}.act2", self.node("Add", f"{name}.add", y, x))

    def network(self, x: str) -> str:
        x = self.node("Relu", "act1", self.conv_norm(x, "conv1", "bn1", 2))
        x = self.node("MaxPool", "maxpool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        for stage, stride in enumerate((1, 2, 2, 2), start=1):
            x = self.block(x, f"layer{stage}.0", stride)
            x = self.block(x, f"layer{stage}.1", 1)
        x = self.node("Flatten", "features", self.node("GlobalAveragePool", "global_pool", x))
        x = self.node("Gemm", "logits", x, "fc.weight", "fc.bias", transB=1)
        return self.node("Softmax", "probabilities", x)


def build_model(weights: dict[str, NDArray[Any]]) -> onnx.ModelProto:
    writer = ResNetWriter(weights)
    output = writer.network("image")
    used = {name for node in writer.nodes for name in node.input}
    graph = helper.make_graph(
        writer.nodes,
        WEIGHTS_REPOSITORY,
        [helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, ["batch", 3, 224, 224])],
        [helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, ["batch", 1000])],
        [numpy_helper.from_array(weights[name], name) for name in sorted(used & weights.keys())],
    )
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)])
    onnx.checker.check_model(model, full_check=True)
    return model


def class_names() -> list[str]:
    config = Path(hf_hub_download(LABELS_REPOSITORY, "config.json"))
    synonyms = json.loads(config.read_text(encoding="utf-8"))["id2label"]
    return [synonyms[str(index)].split(",")[0] for index in range(len(synonyms))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="where to write model.onnx and labels.txt")
    folder = parser.parse_args().folder

    model = build_model(load_file(hf_hub_download(WEIGHTS_REPOSITORY, "model.safetensors")))
    labels = class_names()
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / "model.onnx")
    (folder / "labels.txt").write_text("\n".join(labels) + "\n", encoding="utf-8")
    print(f"Wrote {folder / 'model.onnx'} and {folder / 'labels.txt'}")


if __name__ == "__main__":
    main()
