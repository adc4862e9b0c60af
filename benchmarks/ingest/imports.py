"""Whole `idtrail import` processes, through to the published database, beside a peer.

The inputs are real records, repeated under new ids.
"""

import json
import sys
from pathlib import Path

from benchmarks.ingest import inputs
from benchmarks.measuring import IDTRAIL, ROOT, WORK, made, measure, remove, target

PEERS = [ROOT / "build" / "peers" / "bin" / "python", Path(__file__).with_name("peers.py")]
# The largest import, which the reporting benchmark reads.
LARGE = WORK / "workspace-5m"
# Bison and deer, which the parks' visitors report often and sometimes confuse.
STATES = ["Odocoileus hemionus", "Odocoileus virginianus", "Cervus canadensis", "Bison bison"]
SETTINGS = f"""
[regions.US]
polygons = "box.geojson"
[studies.deer]
states = {json.dumps(STATES)}
regions = ["US"]
min_age_days = 0
"""
BOX = {"type": "Polygon", "coordinates": [[[-125, 24], [-66, 24], [-66, 49], [-125, 49], [-125, 24]]]}


def full_records():
    ours, peer = beside(made("full.json", inputs.full_records, 10_000), "convert", 1)
    work, speed = "Import 10,000 full iNaturalist records", peer.seconds / ours.seconds
    target(work, f"{speed:.1f}x: {ours}, beside {peer}", "25x pyinaturalist-convert into SQLite", speed >= 25)
    memory = ours.megabytes / peer.megabytes
    target("The same, memory", f"{memory:.2f} of the peer's", "A third", memory <= 1 / 3)


def darwin_core():
    ours, peer = beside(made("million.zip", inputs.darwin_core, 1_000_000), "dwca", 3)
    work, speed = "Import a Darwin Core zip of a million rows", peer.seconds / ours.seconds
    target(work, f"{speed:.1f}x: {ours.seconds:.1f} s, beside {peer}", "3x python-dwca-reader with pandas", speed >= 3)
    target("The same, memory", f"{ours.megabytes:,.0f} MB", "Under 1 GB", ours.megabytes < 1000)


def scale():
    small = with_a_study(made("histories-500k", inputs.histories, 500_000), WORK / "out")
    large = with_a_study(made("histories-5m", inputs.histories, 5_000_000), LARGE)
    work, growth = "Import 5 million observations with 12 million identifications", large.seconds / small.seconds
    target(
        work, f"{growth:.1f}x: {large.seconds:.0f} s, beside {small}", "At most 12x the time of 500,000", growth <= 12
    )
    target("The same, memory", f"{large.megabytes:,.0f} MB", "Under 4 GB", large.megabytes < 4000)


def beside(path, peer, repeats):
    out = WORK / "out"
    return measure([*IDTRAIL, "-w", out, "import", path], 5, out), measure([*PEERS, peer, path, out], repeats, out)


def with_a_study(source, folder):
    remove(folder)
    folder.mkdir()
    (folder / "idtrail.toml").write_text(SETTINGS)
    (folder / "box.geojson").write_text(json.dumps(BOX))
    return measure([*IDTRAIL, "-w", folder, "import", source])


if __name__ == "__main__":
    for name in sys.argv[1:] or ["full_records", "darwin_core", "scale"]:
        globals()[name]()
