"""Photos a second, decoding included, against a plain PyTorch loop on the same cores."""

import sys
import time

from benchmarks.measuring import target
from benchmarks.vision.loops import BACKBONES, idtrail_loop, plain_loop, read_photos

PHOTOS, ROUNDS = 48, 2


def main(*names: str) -> None:
    every, _ = read_photos()
    photos = every[:: len(every) // PHOTOS][:PHOTOS]
    for name in names or BACKBONES:
        loops = {"plain": plain_loop(name), "idtrail": idtrail_loop(name)}
        rounds = {label: [] for label in loops}
        # They take turns, and each one's best round counts, so warming up is charged to neither.
        for _ in range(ROUNDS):
            for label, loop in loops.items():
                started = time.perf_counter()
                loop(photos)
                rounds[label].append(len(photos) / (time.perf_counter() - started))
        ours, plain = max(rounds["idtrail"]), max(rounds["plain"])
        found = f"{ours / plain:.2f}x: {ours:.1f} a second, beside {plain:.1f}"
        target(f"Embed photos with `{name}`", found, "2x a batched PyTorch loop", ours >= 2 * plain)


if __name__ == "__main__":
    main(*sys.argv[1:])
