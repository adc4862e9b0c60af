"""What many nightly refreshes do to a workspace. Simulated data."""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import idtrail
from idtrail.sandbox import World, serve
from idtrail.steps.simulated import simulated_workspace


def main(nights):
    print("| Night, one region | Records | Batches | Stored facts | Whole workspace | Pull and publish, CPU |")
    print("|---|---|---|---|---|---|")
    world = World()
    with tempfile.TemporaryDirectory() as folder, serve(world) as services:
        workspace = simulated_workspace(Path(folder), world, services, has_analyses=False)
        settings = workspace.settings_path.read_text().replace('["NO", "DK", "FI"]', '["NO"]')
        workspace.settings_path.write_text(settings.replace("target_group", "# target_group"))
        seconds = []
        for night in range(1, nights + 1):
            started = time.process_time()
            idtrail.pull(workspace, reconcile=night % 7 == 0)
            idtrail.publish(workspace)
            seconds.append(time.process_time() - started)
            world.advance(days=1, events=5, region="NO")
            if night in (10, 100, nights):
                records = idtrail.query("select count(*) from verifications", workspace).item()
                sizes = " | ".join(megabytes(path) for path in (workspace.batches, workspace.root))
                batches, typical = len(workspace.manifest().batches), statistics.median(seconds[-9:])
                print(f"| {night:,} | {records:,} | {batches} | {sizes} | {typical:.1f} s |", flush=True)


def megabytes(folder):
    return f"{sum(file.stat().st_size for file in folder.rglob('*') if file.is_file()) / 1e6:.1f} MB"


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000)
