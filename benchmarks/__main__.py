"""Every benchmark target, and every feature through every interface: `make benchmark`.

The whole run rewrites the speed section of docs/figures.md. `python -m benchmarks PART...` only prints those parts.
"""

import os
import platform
import subprocess
import sys
import time
from datetime import UTC, datetime

from benchmarks.measuring import ROOT, TARGET_HEADINGS, row

# In this order, since the queries read the workspace that the largest import leaves.
TARGETS = [
    "product.starts",
    "ingest.imports",
    "ingest.pulls",
    "reporting.scale",
    "modeling.speed",
    "operations.refits",
    "vision.speed",
    "occupancy.speed",
    "bias.speed",
]
INTERFACES = "product.interfaces"
PAGE = ROOT / "docs" / "figures.md"
BEGIN, END = "<!-- make benchmark writes from here -->\n", "<!-- to here -->\n"


def main(chosen):
    if unknown := set(chosen) - {*TARGETS, INTERFACES}:
        sys.exit(f"There is no part {min(unknown)}. Choose from: {', '.join([*TARGETS, INTERFACES])}.")
    started = time.monotonic()
    printed = {part: run(part) for part in chosen or [*TARGETS, INTERFACES]}
    if chosen:
        return
    machine = f"{os.cpu_count()} {platform.machine()} cores under {platform.system()}"
    machine += f", with Python {platform.python_version()}"
    minutes = (time.monotonic() - started) / 60
    section = [
        f"\nOne run of {minutes:.0f} minutes on {datetime.now(UTC):%Y-%m-%d}, on {machine}.\n",
        "\n### Targets\n\n",
        row(*TARGET_HEADINGS) + "\n" + "|---" * len(TARGET_HEADINGS) + "|\n",
        *(printed[part] for part in TARGETS),
        f"\n### Interfaces\n\n{printed[INTERFACES]}\n",
    ]
    before, _, rest = PAGE.read_text(encoding="utf-8").partition(BEGIN)
    PAGE.write_text("".join([before, BEGIN, *section, END, rest.partition(END)[2]]), encoding="utf-8")


def run(part):
    """What it prints is Markdown. One that fails is shown as failed, and costs no other its figures."""
    lines = []
    command = [sys.executable, "-u", "-m", f"benchmarks.{part}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=ROOT) as child:
        for line in child.stdout:
            print(line, end="", flush=True)
            lines.append(line)
    if child.returncode:
        lines.append(row(f"The rest of `{part}`", "It failed", "", "**no**") + "\n")
        print(lines[-1], end="")
    return "".join(lines)


if __name__ == "__main__":
    main(sys.argv[1:])
