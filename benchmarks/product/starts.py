"""How soon the commands answer, and how long the demo takes with empty caches and with full ones."""

import os
import sys
import tempfile
from pathlib import Path

from benchmarks.measuring import IDTRAIL, measure, target


def main(scratch):
    demo, environment = scratch / "demo", os.environ | {"IDTRAIL_CACHE_DIR": str(scratch / "cache")}
    cold, warm = (measure([*IDTRAIL, "demo", demo], clearing=demo, env=environment) for _ in range(2))
    target("`demo` in a new folder, with nothing compiled", cold, "Under 3 minutes", cold.seconds < 180)
    target("`demo` in a new folder, warm", warm, "About a minute", warm.seconds < 70)
    floor = measure([sys.executable, "-c", "import duckdb, polars"], 9).seconds
    for arguments in (["--help"], ["status"], ["query", "from verifications limit 5"]):
        seconds = measure([*IDTRAIL, "-w", demo, *arguments], 9).seconds
        found = f"{seconds / floor:.2f}x: {seconds:.2f} s, beside {floor:.2f}"
        target(f"`{arguments[0]}`", found, "Within 2x importing DuckDB and Polars", seconds <= 2 * floor)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
