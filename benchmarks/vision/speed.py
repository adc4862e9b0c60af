"""Photos a second, decoding included, against a plain PyTorch loop on the same cores.

python benchmarks/vision/speed.py PHOTOS [BACKBONE...]

On a busy machine, run it under `OMP_NUM_THREADS=1 taskset -c 0` and read the CPU seconds.
"""

import sys
import time
from pathlib import Path

import numpy as np
from loops import BACKBONES, idtrail_loop, plain_loop, read_photos

PHOTOS, ROUNDS = 32, 2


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
                rounds[label].append(len(photos) / np.array([time.perf_counter() - start, time.process_time() - used]))
        ours, plain = np.max(rounds["idtrail"], axis=0), np.max(rounds["plain"], axis=0)
        for unit, a, b in zip(("second", "CPU second"), ours, plain, strict=True):
            print(f"{name}: {a:.1f} photos a {unit} against {b:.1f}, {a / b:.2f} times", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
