"""Out-of-fold accuracy of the same heads on idtrail's embeddings and on a plain PyTorch loop's.

python -m benchmarks.vision.accuracy [BACKBONE...]
"""

import sys

import numpy as np

from benchmarks.vision.loops import BACKBONES, idtrail_loop, plain_loop, read_photos
from idtrail.ingest.vision.discriminant import Array
from idtrail.ingest.vision.heads import Codes, Records, judge, train_heads
from idtrail.steps.analyses.fit_scores import FOLDS

SPLITS = 10


def main(*names: str) -> None:
    photos, species = read_photos()
    for name in names or BACKBONES:
        ours, plain = (loop(name)(photos).astype(float) for loop in (idtrail_loop, plain_loop))
        print(f"{name}: mean cosine between the two embeddings of a photo {(ours * plain).sum(axis=1).mean():.3f}")
        gap = report("idtrail", ours, species) - report("plain", plain, species)
        print(f"  difference in accuracy: {with_error(gap)}")
        report("idtrail, labels shuffled", ours, np.random.default_rng(0).permutation(species), splits=2)


def report(label: str, features: Array, species: Codes, splits: int = SPLITS) -> Array:
    """Print the means over random splits, and return how often each photo was right."""
    scores = [out_of_fold(features, species, seed) for seed in range(splits)]
    hits = np.mean([each.argmax(axis=1) == species for each in scores], axis=0)
    accuracy, loss, error = np.array([list(judge(each, species).values()) for each in scores]).T
    print(
        f"  {label}: accuracy {with_error(hits)} (splits {accuracy.min():.1%} to {accuracy.max():.1%}), "
        f"log loss {loss.mean():.3f}, calibration error {error.mean():.3f} (at most {error.max():.3f})",
        flush=True,
    )
    return hits


def out_of_fold(features: Array, species: Codes, seed: int) -> Array:
    """The photos' photographers are not known, so each photo stands for an observer."""
    folds, ones = np.random.default_rng(seed).integers(FOLDS, size=len(species)), np.ones_like(species)
    records = Records(species, species, np.arange(len(species)), folds, ones)
    heads = train_heads(records, features.__getitem__, species.max() + 2, FOLDS)
    return heads.predict(features, folds, ones)


def with_error(values: Array) -> str:
    return f"{100 * values.mean():.1f} ± {100 * values.std(ddof=1) / np.sqrt(len(values)):.1f} points"


if __name__ == "__main__":
    main(*sys.argv[1:])
