"""Writing a network as an ONNX graph, from pixels to embeddings."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import ArrayLike, NDArray

from idtrail.ingest.vision.pictures import SIDE

type Floats = NDArray[np.float32]

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
# The domain of ONNX Runtime's own operators.
RUNTIME = "com.microsoft"
PIXELS = "pixels"


class Graph:
    """Values are known by their names. Any other input of an operator becomes a constant."""

    def __init__(self, mean: Floats, spread: Floats) -> None:
        self._model = onnx.helper.make_model(
            onnx.GraphProto(name="backbone"),
            ir_version=9,
            opset_imports=[onnx.helper.make_opsetid("", 20), onnx.helper.make_opsetid(RUNTIME, 1)],
        )
        self._graph = self._model.graph
        shape: list[str | int] = ["pictures", SIDE, SIDE, 3]
        self._graph.input.append(onnx.helper.make_tensor_value_info(PIXELS, onnx.TensorProto.UINT8, shape))
        # [picture, row, column, colour]
        self.pictures = self.op("Div", self.op("Sub", self.op("Cast", PIXELS, to=onnx.TensorProto.FLOAT), mean), spread)

    def op(self, kind: str, *inputs: str | ArrayLike, **attributes: Any) -> str:
        return self.ops(kind, 1, *inputs, **attributes)[0]

    def ops(self, kind: str, outputs: int, *inputs: str | ArrayLike, **attributes: Any) -> list[str]:
        names = [f"{kind}_{len(self._graph.node)}_{n}" for n in range(outputs)]
        self._graph.node.append(onnx.helper.make_node(kind, list(map(self._named, inputs)), names, **attributes))
        return names

    def compile(self, outputs: Sequence[str], provider: str = CPU) -> Network:
        self._graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, outputs))
        return Network(self._model.SerializeToString(), provider)

    def _named(self, value: str | ArrayLike) -> str:
        if isinstance(value, str):
            return value
        name = f"constant_{len(self._graph.initializer)}"
        self._graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
        return name


class Network:
    """Runs on one thread. Threads that each take their own photos lose no time in waiting for one another."""

    def __init__(self, model: bytes, provider: str) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(model, options, [provider])
        self.provider: str = self._session.get_providers()[0]

    def run(self, pixels: NDArray[np.uint8]) -> list[Floats]:
        return list(self._session.run(None, {PIXELS: pixels}))


def rounded(weights: Floats, most: int) -> tuple[NDArray[np.int8], Floats]:
    """Weights [output, ...] as whole numbers up to `most`, and the step that each output's are counted in."""
    by_output = weights.reshape(len(weights), -1)
    steps = np.maximum(np.abs(by_output).max(axis=1), 1e-7) / np.float32(most)
    return np.round(by_output / steps[:, None]).astype(np.int8).reshape(weights.shape), steps
