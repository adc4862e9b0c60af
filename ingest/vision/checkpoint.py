"""A backbone's files: found on huggingface.co or in a folder, and known by their content."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import xxhash
from numpy.typing import NDArray

from idtrail.errors import ServiceError, SettingsError

type Weights = dict[str, NDArray[np.float32]]

# Raise it when the same files would give other embeddings, so that those in caches are made again.
RECIPE = 1
# An ONNX graph holds 2 GB.
MAX_WEIGHTS_BYTES = 1_800_000_000

_CONFIG, _WEIGHTS, _PREPROCESSING = _FILES = ("config.json", "model.safetensors", "preprocessor_config.json")
_IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


@dataclass(frozen=True)
class Backbone:
    """All that a worker on another machine needs to load the very same weights."""

    name: str
    # The commit on huggingface.co. Without one, `name` is a folder.
    revision: str | None
    fingerprint: str


def find_backbone(name: str, root: Path, *, offline: bool) -> Backbone:
    """A model that was downloaded once is used as it is, whatever has been uploaded since."""
    if (folder := root / Path(name).expanduser()).is_dir():
        return Backbone(str(folder), None, Checkpoint(name, folder).fingerprint())
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name):
        raise SettingsError(
            f'scoring.backbone: "{name}" is neither a folder nor a name such as "facebook/dinov2-base".'
        )
    folder = _download(name, None, offline=offline)
    return Backbone(name, folder.name, Checkpoint(name, folder).fingerprint())


def open_checkpoint(backbone: Backbone) -> Checkpoint:
    name, revision = backbone.name, backbone.revision
    checkpoint = Checkpoint(name, _download(name, revision, offline=False) if revision else Path(name))
    if checkpoint.fingerprint() != backbone.fingerprint:
        raise SettingsError(f"scoring.backbone: a worker has other files in {name}. Copy the folder to every worker.")
    return checkpoint


class Checkpoint:
    def __init__(self, name: str, folder: Path) -> None:
        self.name, self._folder = name, folder
        for file in (_CONFIG, _WEIGHTS):
            if not (folder / file).is_file():
                raise self.refusal(f"has no {file}")
        if (folder / _WEIGHTS).stat().st_size > MAX_WEIGHTS_BYTES:
            raise self.refusal(f"has over {MAX_WEIGHTS_BYTES / 1e9} GB of weights")
        self.config = self._json(_CONFIG)
        self.family = self._family()

    def refusal(self, fault: str) -> SettingsError:
        return SettingsError(
            f"scoring.backbone: {self.name} {fault}. Name a DINOv2 or a ResNet that was saved with safetensors."
        )

    def fingerprint(self) -> str:
        checksum = xxhash.xxh3_64(seed=RECIPE)
        for path in filter(Path.exists, map(self._folder.joinpath, _FILES)):
            with path.open("rb") as file:
                while block := file.read(1 << 20):
                    checksum.update(block)
        return checksum.hexdigest()

    def weights(self) -> Weights:
        """By their names in a bare backbone. A classifier that was saved on top of one is ignored."""
        from safetensors import SafetensorError
        from safetensors.numpy import load_file

        try:
            saved = load_file(self._folder / _WEIGHTS)
        except SafetensorError as error:
            raise self.refusal(f"has a damaged {_WEIGHTS} ({error})") from error
        return {
            name.removeprefix(f"{self.family}."): each.astype(np.float32, copy=False) for name, each in saved.items()
        }

    def colours(self) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """The mean and the spread by which it was trained to have pixels of 0 to 255 standardised."""
        stated = self._json(_PREPROCESSING) if (self._folder / _PREPROCESSING).exists() else {}
        timm = self.config.get("pretrained_cfg", {})
        mean = stated.get("image_mean", timm.get("mean", _IMAGENET[0]))
        spread = stated.get("image_std", timm.get("std", _IMAGENET[1]))
        return 255 * np.array(mean, np.float32), 255 * np.array(spread, np.float32)

    def _family(self) -> Literal["dinov2", "resnet"]:
        config = self.config
        kind = str(config.get("architecture") or config.get("model_type"))
        if re.fullmatch(r"resnet\d*", kind):
            fixed: dict[str, object] = {
                "hidden_act": "relu",
                "downsample_in_first_stage": False,
                "downsample_in_bottleneck": False,
            }
        elif kind == "dinov2":
            fixed = {"hidden_act": "gelu", "use_swiglu_ffn": False, "qkv_bias": True, "patch_size": 14}
        else:
            raise self.refusal(f'is a model of the type "{kind}"')
        for key, value in fixed.items():
            if config.get(key, value) != value:
                raise self.refusal(f"has {key} = {config[key]}, where only {value} is supported")
        return "dinov2" if kind == "dinov2" else "resnet"

    def _json(self, file: str) -> dict[str, Any]:
        try:
            return dict(json.loads((self._folder / file).read_bytes()))
        except (ValueError, TypeError) as error:
            raise self.refusal(f"has a damaged {file}") from error


def _download(name: str, revision: str | None, *, offline: bool) -> Path:
    import huggingface_hub as hub

    cached = hub.try_to_load_from_cache(name, _WEIGHTS, revision=revision)
    if isinstance(cached, str) and Path(cached).with_name(_CONFIG).exists():
        return Path(cached).parent
    if offline:
        raise ServiceError(f"The backbone {name} has not been downloaded yet. Run `idtrail score` once with a network.")
    try:
        return Path(hub.snapshot_download(name, revision=revision, allow_patterns=list(_FILES)))
    except Exception as error:  # The hub's client passes on the errors of whichever transport it uses.
        raise ServiceError(
            f"The backbone {name} could not be downloaded from huggingface.co ({str(error).strip().splitlines()[0]}). "
            "Check the name, or set scoring.backbone to a folder that holds it."
        ) from error
