"""Photos a second, decoding included, against a plain PyTorch loop on the same cores.

python benchmarks/vision/speed.py PHOTOS [BACKBONE...]
"""

import sys
import time
from pathlib import Path

from loops import BACKBONES, idtrail_loop, plain_loop, read_photos

PHOTOS, ROUNDS = 48, 3


def main(folder: str, *names: str) -> None:
    every, _ = read_photos(Path(folder))
    photos = every[:: len(every) // PHOTOS][:PHOTOS]
    for name in names or BACKBONES:
        loops = {"plain": plain_loop(name), "idtrail": idtrail_loop(name)}
        rounds = {label: [] for label in loops}
        # They take turns, and each one's best round counts, so warming up is charged to neither.
        for _ in range(ROUNDS):
            for label, loop in loops.items():
                start, used = time.perf_counter(), time.process_time()
                loop(photos)
                seconds = time.perf_counter() - start
                rounds[label].append((len(photos) / seconds, (time.process_time() - used) / seconds))
        (ours, our_cores), (plain, plain_cores) = max(rounds["idtrail"]), max(rounds["plain"])
        print(
            f"{name}: {ours:.1f} photos a second against {plain:.1f}, {ours / plain:.2f} times "
            f"(cores kept busy: {our_cores:.2f} and {plain_cores:.2f})",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
