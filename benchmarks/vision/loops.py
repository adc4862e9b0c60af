"""The two ways to embed photos that are compared: idtrail's, and a plain batched PyTorch loop.

The plain loop needs torch and transformers, which `make build/torch` installs apart.
"""

import csv
import io
import itertools
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks.measuring import DATA, ROOT
from idtrail.ingest.vision import worker
from idtrail.ingest.vision.cache import photo_cache
from idtrail.ingest.vision.checkpoint import find_backbone
from idtrail.ingest.vision.embedding import embed_photos

type Loop = Callable[[list[bytes]], NDArray[np.float32]]

BACKBONES = ["facebook/dinov2-base", "facebook/dinov2-small", "microsoft/resnet-50"]
BATCH = 16


def read_photos(folder: Path = DATA / "photos") -> tuple[list[bytes], NDArray[np.int64]]:
    """The files that the folder's index.csv lists, and their species as codes."""
    with (folder / "index.csv").open(encoding="utf-8") as index:
        rows = list(csv.DictReader(index))
    species = np.unique([row["species"] for row in rows], return_inverse=True)[1]
    return [(folder / row["file"]).read_bytes() for row in rows], species


def idtrail_loop(name: str) -> Loop:
    """Through the cache on disk, as `idtrail score` goes."""
    backbone = find_backbone(name, Path(), offline=False)
    worker.load(backbone, "cpu")

    def embed(photos: list[bytes]) -> NDArray[np.float32]:
        with tempfile.TemporaryDirectory() as folder, photo_cache(Path(folder)) as cache:
            for n, photo in enumerate(photos):
                cache.add_photo(n, "", None, photo)
            embed_photos(range(len(photos)), cache, backbone, "cpu", None)
            return np.stack([cache.mean_embedding(backbone.fingerprint, [n]) for n in range(len(photos))])

    return embed


def plain_loop(name: str) -> Loop:
    """The publisher's model and preprocessing, in inference mode on every core, pooled as idtrail pools."""
    sys.path.append(str(ROOT / "build" / "torch"))
    import torch
    import transformers
    from PIL import Image
    from torch.nn.functional import normalize

    model = transformers.AutoModel.from_pretrained(name).eval()
    is_dinov2 = model.config.model_type == "dinov2"
    kind = transformers.BitImageProcessorPil if is_dinov2 else transformers.ConvNextImageProcessorPil
    preprocess = kind.from_pretrained(name)

    @torch.inference_mode()
    def embed(photos: list[bytes]) -> NDArray[np.float32]:
        parts = []
        for batch in itertools.batched(photos, BATCH, strict=False):
            images = [Image.open(io.BytesIO(photo)).convert("RGB") for photo in batch]
            output = model(**preprocess(images, return_tensors="pt"))
            if is_dinov2:
                tokens = output.last_hidden_state
                parts.append(torch.cat([normalize(tokens[:, 0]), normalize(tokens[:, 1:].mean(dim=1))], dim=1))
            else:
                parts.append(output.pooler_output.flatten(1).sqrt())
        return normalize(torch.cat(parts)).numpy()

    return embed
