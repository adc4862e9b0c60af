"""Backbones as graphs: against their publishers' code, and on the files that people really have."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from idtrail.errors import ServiceError, SettingsError
from idtrail.ingest.vision.checkpoint import find_backbone, open_checkpoint
from support.photos import SMALL_BACKBONE, drawing

pytestmark = pytest.mark.extended

# What transformers 5.27 pools from `waves()`, DINOv2's at length 1: the maximum, the spread, the sum, the odd sum.
PUBLISHED = {
    "facebook/dinov2-small": [0.126, 0.05103, -0.01938, 0.33341],
    "microsoft/resnet-50": [2.33717, 0.14507, 74.22192, 39.31366],
}


@pytest.fixture(scope="module")
def vision():
    """The modules that need the extra, which collecting the tests must not."""
    from idtrail.ingest import vision
    from idtrail.ingest.vision import worker  # noqa: F401

    return vision


def backbone(name):
    return find_backbone(name, Path(), offline=False)


def waves():
    y, x, colour = np.mgrid[:224, :224, :3]
    return (127 + 120 * np.sin(x / (5 + colour) + (y / 40) ** 2)).astype(np.uint8)


def in_floats(vision, name):
    checkpoint = open_checkpoint(backbone(name))
    return getattr(vision, checkpoint.family).build(checkpoint, checkpoint.weights(), vision.graph.CPU, in_bytes=False)


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_graph_computes_what_the_publishers_code_does(vision, name, monkeypatch):
    monkeypatch.setattr(vision.dinov2, "KEPT_PATCHES", {})
    [[found]] = in_floats(vision, name).run(waves()[None])
    summary = found[:384] if "dinov2" in name else found**2
    assert [summary.max(), summary.std(), summary.sum(), summary[1::2].sum()] == pytest.approx(
        PUBLISHED[name], rel=2e-3, abs=1e-5
    )


@pytest.mark.parametrize("name", ["facebook/dinov2-small", SMALL_BACKBONE])
def test_a_batch_in_floats_as_a_gpu_takes_it_agrees_with_single_photos_in_bytes(vision, name):
    photos = [drawing(n % 3, n) for n in range(4)]
    network, pixels = in_floats(vision, name), np.stack([vision.pictures.decode(photo) for photo in photos])
    [batch] = network.run(pixels)
    assert batch[3] == pytest.approx(network.run(pixels[3:])[0][0], abs=1e-3)
    quick = np.stack(vision.worker.embed(backbone(name), "auto", photos))
    cosines = (batch * quick).sum(axis=1) / np.linalg.norm(batch, axis=1)
    assert 0.95 < cosines.min() < 0.9999
    assert np.array_equal(vision.worker.embed(backbone(name), "auto", photos[3:])[0], quick[3])


def test_weights_that_rounding_ruins_are_run_in_floats(vision, monkeypatch):
    monkeypatch.setattr(vision.resnet, "MAX_WEIGHT", 1)
    network = vision.worker.load.__wrapped__(backbone(SMALL_BACKBONE), "cpu")
    assert np.array_equal(network.run(waves()[None])[0], in_floats(vision, SMALL_BACKBONE).run(waves()[None])[0])


def test_a_folder_is_the_same_backbone_and_a_wrong_one_is_refused_with_the_cause(vision, tmp_path):
    from huggingface_hub import try_to_load_from_cache
    from safetensors.numpy import save_file

    named = backbone(SMALL_BACKBONE)
    folder = shutil.copytree(Path(try_to_load_from_cache(SMALL_BACKBONE, "config.json")).parent, tmp_path / "my net")
    local = find_backbone("my net", tmp_path, offline=True)
    assert local.fingerprint == named.fingerprint

    def refused(message):
        with pytest.raises(SettingsError, match=message):
            vision.worker.load(find_backbone("my net", tmp_path, offline=True), "cpu")

    save_file({"unknown": np.zeros(1)}, folder / "model.safetensors")
    with pytest.raises(SettingsError, match="a worker has other files"):
        open_checkpoint(local)
    refused("lacks 'embedder")
    (folder / "model.safetensors").write_bytes(b"version https://git-lfs")
    refused("damaged model.safetensors")
    (folder / "config.json").write_text(json.dumps({"model_type": "dinov2", "use_swiglu_ffn": True}))
    refused("use_swiglu_ffn")
    (folder / "config.json").write_text(json.dumps({"model_type": "bert"}))
    refused('of the type "bert"')
    with pytest.raises(ServiceError, match="has not been downloaded yet"):
        find_backbone("simulated/never-downloaded", tmp_path, offline=True)


def test_a_photo_decodes_alike_however_it_was_saved(vision):
    from PIL import ExifTags, Image

    upright = Image.open(io.BytesIO(drawing(2, 0, format="PNG")))
    expected = vision.pictures.decode(drawing(2, 0, format="PNG")).astype(int)
    (sideways := Image.Exif())[ExifTags.Base.Orientation] = 6
    for image, options in [
        (upright.transpose(Image.Transpose.ROTATE_90), {"format": "JPEG", "exif": sideways}),
        (upright.convert("CMYK"), {"format": "JPEG"}),
        (upright.resize((1600, 1200)), {"format": "JPEG", "progressive": True}),
        (upright.convert("RGBA"), {"format": "PNG"}),
        (upright, {"format": "GIF"}),
        (upright, {"format": "WEBP"}),
    ]:
        image.save(file := io.BytesIO(), **options)
        assert np.abs(vision.pictures.decode(file.getvalue()) - expected).mean() < 6, options


def test_a_bad_file_is_named_and_spoils_no_other(vision):
    from PIL import Image

    Image.new("1", (6000, 6000)).save(huge := io.BytesIO(), "PNG")
    good = drawing(0, 0)
    photos = [b"", good[:-200], good, huge.getvalue(), drawing(0, 0, format="TIFF")]
    found = vision.worker.embed(backbone(SMALL_BACKBONE), "cpu", photos)
    assert np.linalg.norm(found.pop(2).astype(float)) == pytest.approx(1, abs=1e-3)
    assert found == ["corrupt", "corrupt", "oversized", "corrupt"]
