"""A ResNet (He et al. 2016, arXiv:1512.03385) as a graph. Maps are [picture, channel, row, column]."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from idtrail.ingest.vision.checkpoint import Checkpoint, Weights
from idtrail.ingest.vision.graph import RUNTIME, Floats, Graph, Network, rounded
from idtrail.ingest.vision.pictures import drawn_pictures

CALIBRATION_PICTURES = 16
# After a ReLU most inputs are near 0, so a pair of products of bytes seldom leaves its 16 bits.
MAX_WEIGHT = 127


@dataclass(frozen=True)
class _Convolution:
    """With its batch normalisation folded in."""

    kernel: Floats
    bias: Floats
    stride: int

    @property
    def attributes(self) -> dict[str, Any]:
        return {"strides": [self.stride] * 2, "pads": [self.kernel.shape[2] // 2] * 4}


def build(checkpoint: Checkpoint, weights: Weights, provider: str, *, in_bytes: bool) -> Network:
    layers = _InFloats(checkpoint)
    features = _forward(layers, weights)
    if in_bytes:
        layers = _InBytes(checkpoint, _measure(layers))
        features = _forward(layers, weights)
    op = layers.graph.op
    # Pooled ReLU outputs are skewed, and their roots nearer to normal.
    return layers.graph.compile([op("Sqrt", op("Flatten", op("GlobalAveragePool", features)))], provider)


def _forward(layers: _InFloats, weights: Weights) -> str:
    """transformers and timm give the same weights different names."""
    is_timm = "conv1.weight" in weights

    def convolution(ours: str, timm: tuple[str, str], stride: int) -> _Convolution | None:
        kernel, norm = timm if is_timm else (f"{ours}.convolution", f"{ours}.normalization")
        if f"{kernel}.weight" not in weights:
            return None
        scale: Floats = weights[f"{norm}.weight"] * (weights[f"{norm}.running_var"] + 1e-5) ** -0.5
        bias = weights[f"{norm}.bias"] - scale * weights[f"{norm}.running_mean"]
        return _Convolution(weights[f"{kernel}.weight"] * scale[:, None, None, None], bias, stride)

    def blocks(stage: int) -> Iterator[tuple[list[_Convolution], _Convolution | None]]:
        for block in itertools.count():
            ours, timm = f"encoder.stages.{stage}.layers.{block}", f"layer{stage + 1}.{block}"
            stride = 2 if stage and not block else 1
            names = [(f"{ours}.layer.{n}", (f"{timm}.conv{n + 1}", f"{timm}.bn{n + 1}")) for n in range(3)]
            strides = (1, stride, 1) if convolution(*names[2], 1) else (stride, 1, 1)
            path = [found for name, each in zip(names, strides, strict=True) if (found := convolution(*name, each))]
            if not path:
                return
            yield path, convolution(f"{ours}.shortcut", (f"{timm}.downsample.0", f"{timm}.downsample.1"), stride)

    if not (stem := convolution("embedder.embedder", ("conv1", "bn1"), 2)):
        raise KeyError("embedder.embedder.convolution.weight")
    maps = layers.stem(stem)
    for stage in itertools.takewhile(bool, (list(blocks(n)) for n in itertools.count())):
        for path, shortcut in stage:
            change = maps
            for each in path:
                change = layers.convolve(change, each, relu=each is not path[-1])
            maps = layers.join(layers.convolve(maps, shortcut, relu=False) if shortcut else maps, change)
    return layers.as_floats(maps)


class _InFloats:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self.graph = Graph(*checkpoint.colours())
        # Every map that is held in bytes by `_InBytes`, in the order made.
        self.maps: list[str] = []

    def stem(self, stem: _Convolution) -> str:
        op = self.graph.op
        pictures = op("Transpose", self.graph.pictures, perm=[0, 3, 1, 2])
        maps = op("Relu", op("Conv", pictures, stem.kernel, stem.bias, **stem.attributes))
        return self._noted(op("MaxPool", maps, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4))

    def convolve(self, maps: str, layer: _Convolution, *, relu: bool) -> str:
        result = self.graph.op("Conv", maps, layer.kernel, layer.bias, **layer.attributes)
        return self._noted(self.graph.op("Relu", result) if relu else result)

    def join(self, maps: str, change: str) -> str:
        return self._noted(self.graph.op("Relu", self.graph.op("Add", maps, change)))

    def as_floats(self, maps: str) -> str:
        return maps

    def _noted(self, maps: str) -> str:
        self.maps.append(maps)
        return maps


@dataclass(frozen=True)
class _Range:
    """How a map's values are held in bytes, and each channel's mean."""

    step: np.float32
    zero: np.uint8
    means: Floats


def _measure(layers: _InFloats) -> Iterator[_Range]:
    """On drawn pictures rather than photos, so that no photo's embedding depends on any other."""
    network = layers.graph.compile(layers.maps)
    seen = [
        [(maps.min(), maps.max(), maps.mean(axis=(0, 2, 3))) for maps in network.run(picture[None])]
        for picture in drawn_pictures(range(CALIBRATION_PICTURES))
    ]
    for of_one_map in zip(*seen, strict=True):
        lows, highs, means = zip(*of_one_map, strict=True)
        low = min(0, *lows)
        step = np.float32((max(1e-6, *highs) - low) / 255)
        yield _Range(step, np.uint8(round(-low / step)), np.mean(means, axis=0))


class _InBytes(_InFloats):
    """A range that starts at 0 does the work of a ReLU."""

    def __init__(self, checkpoint: Checkpoint, ranges: Iterator[_Range]) -> None:
        super().__init__(checkpoint)
        self._coming = ranges
        self._ranges: dict[str, _Range] = {}

    def stem(self, stem: _Convolution) -> str:
        to = next(self._coming)
        return self._held(self.graph.op("QuantizeLinear", super().stem(stem), to.step, to.zero), to)

    def convolve(self, maps: str, layer: _Convolution, *, relu: bool) -> str:
        given, to = self._ranges[maps], next(self._coming)
        whole, steps = rounded(layer.kernel, MAX_WEIGHT)
        # Rounding shifts each output's mean, which the bias takes back (Nagel et al. 2019, arXiv:1906.04721).
        bias = layer.bias - (whole * steps[:, None, None, None] - layer.kernel).sum(axis=(2, 3)) @ given.means
        # A dead channel is all bias. Its step must be large enough to count that in 32 bits.
        steps = np.maximum(steps, np.abs(bias) / given.step / 2**30)
        counted = np.round(bias / steps / given.step).astype(np.int32)
        inputs = (*self._operand(maps), whole, steps, np.int8(0), to.step, to.zero, counted)
        return self._held(self.graph.op("QLinearConv", *inputs, **layer.attributes), to)

    def join(self, maps: str, change: str) -> str:
        to = next(self._coming)
        inputs = (*self._operand(maps), *self._operand(change), to.step, to.zero)
        return self._held(self.graph.op("QLinearAdd", *inputs, domain=RUNTIME), to)

    def as_floats(self, maps: str) -> str:
        return self.graph.op("DequantizeLinear", *self._operand(maps))

    def _operand(self, maps: str) -> tuple[str, np.float32, np.uint8]:
        return maps, self._ranges[maps].step, self._ranges[maps].zero

    def _held(self, maps: str, within: _Range) -> str:
        self._ranges[maps] = within
        return maps
