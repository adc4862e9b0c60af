"""Scores from photos: fetching them, embedding them with a pretrained backbone, and heads on those embeddings."""

import os

# ONNX Runtime reports to its makers unless this is set before it loads.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

# What the `vision` extra installs. Fetching, the cache and the heads need none of it.
EXTRA_MODULES = ("huggingface_hub", "onnx", "onnxruntime", "PIL", "safetensors")
