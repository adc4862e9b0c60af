"""Embedding photos, on whichever machine is asked: files' contents in, arrays out, and nothing written."""

import threading
from functools import lru_cache

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from idtrail.errors import SettingsError
from idtrail.ingest.vision import dinov2, resnet
from idtrail.ingest.vision.checkpoint import Backbone, open_checkpoint
from idtrail.ingest.vision.graph import CPU, CUDA, Floats, Network
from idtrail.ingest.vision.pictures import decode, drawn_pictures
from idtrail.progress import log

type Embedding = NDArray[np.float16]

# The cosine between a drawn picture's embeddings in bytes and in floats, about their mean, that counts as the same.
# The pictures are much alike, so the sound backbones that were measured reach only 0.85 to 0.95.
MIN_AGREEMENT = 0.7
_CHECK_SEEDS = range(100, 104)
_loading = threading.Lock()


def embed(backbone: Backbone, device: str, photos: list[bytes]) -> list[Embedding | str]:
    """For each photo a vector of length 1, or what is wrong with it."""
    with _loading:
        network = load(backbone, device)
    decoded = [decode(photo) for photo in photos]
    pictures = [each for each in decoded if not isinstance(each, str)]
    vectors = iter(_vectors(network, np.stack(pictures)).astype(np.float16) if pictures else ())
    return [each if isinstance(each, str) else next(vectors) for each in decoded]


@lru_cache(1)
def load(backbone: Backbone, device: str) -> Network:
    """In floats on a GPU. On a CPU in bytes, which is about twice as quick, if that does these weights no harm."""
    checkpoint = open_checkpoint(backbone)
    weights, family = checkpoint.weights(), dinov2 if checkpoint.family == "dinov2" else resnet

    def build(provider: str, *, in_bytes: bool) -> Network:
        try:
            network: Network = family.build(checkpoint, weights, provider, in_bytes=in_bytes)
        except KeyError as error:
            raise checkpoint.refusal(f"lacks {error}") from error
        return network

    if device != "cpu" and any(each.ep_name == CUDA for each in onnxruntime.get_ep_devices()):
        onnxruntime.preload_dlls()
        if (network := build(CUDA, in_bytes=False)).provider == CUDA:
            return network
        log.warning(
            'The GPU lacks its libraries, and is not used. Install them: pip install "onnxruntime-gpu[cuda,cudnn]"'
        )
    if device == "cuda":
        raise SettingsError('scoring.device is "cuda", and no NVIDIA GPU can be used here. Set it to "auto".')
    exact, quick = build(CPU, in_bytes=False), build(CPU, in_bytes=True)
    if agreement(exact, quick) >= MIN_AGREEMENT:
        return quick
    log.info("%s does not bear rounding to 8 bits, and runs at about half the speed.", backbone.name)
    return exact


def agreement(exact: Network, quick: Network) -> float:
    pictures = drawn_pictures(_CHECK_SEEDS)
    right, rough = _vectors(exact, pictures), _vectors(quick, pictures)
    middle = right.mean(axis=0)
    return float((_unit(right - middle) * _unit(rough - middle)).sum(axis=1).mean())


def _vectors(network: Network, pictures: NDArray[np.uint8]) -> Floats:
    """A CPU takes one picture at a time: it fits the caches, and its rounding then depends on no other."""
    batches = [pictures] if network.provider == CUDA else pictures[:, None]
    return _unit(np.concatenate([network.run(batch)[0] for batch in batches]))


def _unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12))
