"""Timing whole processes, and saying how a figure stands to its target."""

import json
import os
import shutil
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[1]
# The real data sets, which docs/architecture.md describes.
DATA = ROOT.parent / "shared" / "data"
WORK = ROOT / "build" / "benchmarks"
IDTRAIL = [sys.executable, "-m", "idtrail"]
TARGET_HEADINGS = ("Work", "Measured", "Target", "Met")
# Both sides keep their bytecode, as Python does by default.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

# A process's peak memory starts from its parent's, so a tiny one stands in between.
_STOPWATCH = """
import json, os, subprocess, sys, time
started = time.perf_counter()
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE, text=True)
printed = child.stdout.read()
_, status, usage = os.wait4(child.pid, 0)
print(json.dumps([time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, printed]))
sys.exit(status != 0)
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu: float
    # The resident peak of the largest single process.
    megabytes: float
    printed: str

    def __str__(self):
        return f"{self.seconds:.1f} s, {self.megabytes:,.0f} MB"


def measure(command, repeats=1, clearing=None, **options):
    """Median times and the greatest peak. `clearing` is removed before each run."""
    runs = []
    for _ in range(repeats):
        if clearing:
            remove(clearing)
        line = [sys.executable, "-S", "-c", _STOPWATCH, *map(str, command)]
        if (done := subprocess.run(line, capture_output=True, text=True, check=False, **options)).returncode:
            sys.exit(f"{command} failed:\n{done.stderr[-3000:]}")
        runs.append(json.loads(done.stdout))
    seconds, cpu, megabytes, printed = zip(*runs, strict=True)
    return Cost(statistics.median(seconds), statistics.median(cpu), max(megabytes), printed[-1])


def made(name, make, *arguments):
    """An input that `make(path, *arguments)` writes once."""
    if not (path := WORK / name).exists():
        WORK.mkdir(parents=True, exist_ok=True)
        remove(partial := WORK / f"partial-{name}")
        make(partial, *arguments)
        partial.rename(path)
    return path


def remove(path):
    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


def target(work, measured, goal, is_met):
    print(row(work, measured, goal, "yes" if is_met else "**no**"), flush=True)


def row(*cells):
    return f"| {' | '.join(map(str, cells))} |"
