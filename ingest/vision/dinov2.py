"""DINOv2 (Oquab et al. 2024, arXiv:2304.07193) as a graph.

The patches that the class token attends to least are dropped on the way, as in EViT (Liang et al. 2022,
arXiv:2202.07800). Tokens are [picture, token, channel], with the class token first.
"""

import math

import numpy as np

from idtrail.ingest.vision.checkpoint import Checkpoint, Weights
from idtrail.ingest.vision.graph import RUNTIME, Floats, Graph, Network, rounded
from idtrail.ingest.vision.pictures import SIDE

PATCH = 14
GRID = SIDE // PATCH
# The patches, of 256, that go on from this far through the layers.
KEPT_PATCHES = {0.5: 192, 0.75: 128}
# Without VNNI, x86 adds two products of bytes in 16 bits, which overflows with larger weights.
MAX_WEIGHT = 63


def build(checkpoint: Checkpoint, weights: Weights, provider: str, *, in_bytes: bool) -> Network:
    model = _Dinov2(checkpoint, weights, in_bytes)
    layers = checkpoint.config["num_hidden_layers"]
    kept = {math.ceil(depth * layers) - 1: patches for depth, patches in KEPT_PATCHES.items()}
    tokens = model.tokens()
    for n in range(layers):
        tokens = model.layer(tokens, f"encoder.layer.{n}", kept.get(n))
    return model.graph.compile([model.summary(tokens)], provider)


class _Dinov2:
    def __init__(self, checkpoint: Checkpoint, weights: Weights, in_bytes: bool) -> None:
        self.graph = Graph(*checkpoint.colours())
        self._config, self._weights, self._in_bytes = checkpoint.config, weights, in_bytes
        self._width, self._heads = self._config["hidden_size"], self._config["num_attention_heads"]
        self._count = GRID**2 + 1

    def tokens(self) -> str:
        op, width = self.graph.op, self._width
        kernel, bias = self._affine("embeddings.patch_embeddings.projection")
        cut = op("Transpose", op("Reshape", self.graph.pictures, [0, GRID, PATCH, GRID, -1]), perm=[0, 1, 3, 2, 4])
        patches = op("MatMul", op("Reshape", cut, [0, GRID**2, -1]), kernel.transpose(2, 3, 1, 0).reshape(-1, width))
        first, places = np.split(self._weights["embeddings.position_embeddings"][0], [1])
        trained_grid = (places + bias).T.reshape(1, width, math.isqrt(len(places)), -1)
        resized = op("Resize", trained_grid, "", "", [1, width, GRID, GRID], mode="cubic")
        offsets = op(
            "Concat",
            self._weights["embeddings.cls_token"] + first,
            op("Transpose", op("Reshape", resized, [1, width, -1]), perm=[0, 2, 1]),
            axis=1,
        )
        return op("Add", op("Pad", patches, [0, 1, 0, 0, 0, 0]), offsets)

    def layer(self, tokens: str, name: str, kept: int | None) -> str:
        op = self.graph.op
        attended, attention = self._attend(self._normalised(tokens, f"{name}.norm1"), f"{name}.attention")
        output = self._affine(f"{name}.attention.output.dense", self._weights[f"{name}.layer_scale1.lambda1"])
        tokens = op("Add", tokens, self._linear(attended, *output))
        if kept:
            tokens = self._most_attended(tokens, attention, kept)
        hidden = self._linear(self._normalised(tokens, f"{name}.norm2"), *self._affine(f"{name}.mlp.fc1"))
        output = self._affine(f"{name}.mlp.fc2", self._weights[f"{name}.layer_scale2.lambda1"])
        return op("Add", tokens, self._linear(op("Gelu", hidden, domain=RUNTIME), *output))

    def summary(self, tokens: str) -> str:
        """The class token beside the mean patch, as in the paper's linear evaluation, and each of length 1."""
        op = self.graph.op
        parts = self.graph.ops("Split", 2, self._normalised(tokens, "layernorm"), [1, self._count - 1], axis=1)
        return op("Concat", *(op("LpNormalization", op("ReduceMean", part, [1], keepdims=0)) for part in parts), axis=1)

    def _normalised(self, tokens: str, name: str) -> str:
        scale, bias = self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]
        return self.graph.op("LayerNormalization", tokens, scale, bias, epsilon=self._config["layer_norm_eps"])

    def _attend(self, tokens: str, name: str) -> tuple[str, str]:
        """What each token gathers, and the attention [picture, head, from, to]."""
        op = self.graph.op
        scales = {"query": math.sqrt(self._heads / self._width), "key": 1.0, "value": 1.0}
        parts = [self._affine(f"{name}.attention.{part}", scale) for part, scale in scales.items()]
        together = self._linear(tokens, *map(np.concatenate, zip(*parts, strict=True)))
        by_head = op("Transpose", op("Reshape", together, [0, 0, 3 * self._heads, -1]), perm=[0, 2, 1, 3])
        query, key, value = self.graph.ops("Split", 3, by_head, axis=1, num_outputs=3)
        attention = op("Softmax", op("MatMul", query, op("Transpose", key, perm=[0, 1, 3, 2])))
        gathered = op("Transpose", op("MatMul", attention, value), perm=[0, 2, 1, 3])
        return op("Reshape", gathered, [0, 0, self._width]), attention

    def _most_attended(self, tokens: str, attention: str, patches: int) -> str:
        op = self.graph.op
        interest = op("ReduceMean", op("Gather", attention, 0, axis=2), [1], keepdims=0)
        # Attention is at most 1, so the class token stays first.
        interest = op("Add", interest, np.eye(1, self._count, dtype=np.float32))
        self._count = patches + 1
        _, chosen = self.graph.ops("TopK", 2, interest, [self._count])
        return op("GatherND", tokens, op("Unsqueeze", chosen, [2]), batch_dims=1)

    def _affine(self, name: str, scale: float | Floats = 1.0) -> tuple[Floats, Floats]:
        """A layer's weights [output, ...] and bias, with each output scaled."""
        weights, bias = self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]
        return (weights.T * scale).T, bias * scale

    def _linear(self, tokens: str, weights: Floats, bias: Floats) -> str:
        op = self.graph.op
        if not self._in_bytes:
            return op("Add", op("MatMul", tokens, weights.T), bias)
        # Each token is rounded on its own scale. In dinov2-base a few are so large that the rest would round to 0.
        sizes = op("Max", op("ReduceMax", op("Abs", tokens), [-1]), np.float32(1e-9))
        whole, steps = rounded(weights, MAX_WEIGHT)
        product = op("DynamicQuantizeMatMul", op("Div", tokens, sizes), whole.T, steps, domain=RUNTIME)
        return op("Add", op("Mul", product, sizes), bias)
