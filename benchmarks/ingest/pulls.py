"""What pulling three simulated regions and their target group costs in requests."""

import tempfile
from pathlib import Path

import idtrail
from benchmarks.measuring import target
from idtrail.sandbox import World, serve
from idtrail.steps.simulated import simulated_workspace

FEW_A_REGION = 10


def main():
    world = World(observations=30_000)
    few = FEW_A_REGION * len(world.regions)
    with tempfile.TemporaryDirectory() as folder, serve(world) as services:
        workspace = simulated_workspace(Path(folder), world, services, has_analyses=False)
        first = idtrail.pull(workspace).requests["iNaturalist"]
        idtrail.publish(workspace)
        count = idtrail.query("select count(*) from observations", workspace).item()
        most = 1.2 * count / 200
        work = f"First pull of {count:,} observations in three regions"
        target(
            work, f"{first} iNaturalist requests", f"1.2 N/200 = {most:.0f}, and a few a region", first <= most + few
        )
        again, was_rebuilt = idtrail.pull(workspace).requests, idtrail.publish(workspace)
    found = (
        f"{again['iNaturalist']} iNaturalist and {again['GBIF']} GBIF requests; {'a' if was_rebuilt else 'no'} rebuild"
    )
    target(
        "The next, with nothing changed",
        found,
        "A few a region; no rebuild",
        max(again.values()) <= few and not was_rebuilt,
    )


if __name__ == "__main__":
    main()
