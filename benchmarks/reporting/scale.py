"""The example queries, the queue, an export and the report on a large workspace.

python benchmarks/reporting/scale.py [RECORDS]

The records are the real parks', repeated under new ids. The workspace is made once, under build/benchmarks.
"""

import json
import re
import subprocess
import sys
import time
from pathlib import Path

import duckdb

sys.path.insert(0, str(Path(__file__).parents[1] / "ingest"))
import imports
import inputs

IDTRAIL = [sys.executable, "-m", "idtrail"]
QUERIES = re.findall(r"```sql\n(.*?)```", (imports.ROOT / "docs" / "queries.md").read_text(encoding="utf-8"), re.DOTALL)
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


def main(records=5_000_000):
    records = int(records)
    name = f"{records // 1_000_000}m" if records >= 1_000_000 else f"{records // 1000}k"
    source, folder = imports.made(f"histories-{name}", inputs.histories, records), imports.WORK / f"workspace-{name}"
    print("| Work | Wall seconds | Peak MB |")
    if not (folder / "idtrail.duckdb").exists():
        folder.mkdir(exist_ok=True)
        (folder / "idtrail.toml").write_text(SETTINGS)
        (folder / "box.geojson").write_text(json.dumps(BOX))
        show("Import", "-w", folder, "import", source)
    subprocess.run([sys.executable, "-c", "import idtrail; idtrail.refit()"], cwd=folder, check=True)
    for number, sql in enumerate(QUERIES, start=1):
        started = time.perf_counter()
        with duckdb.connect(folder / "idtrail.duckdb", read_only=True) as db:
            rows = db.sql(sql.replace("Simularus albus", STATES[0]).replace("'NO'", "'US'")).fetchall()
        print(f"| Query {number}, {len(rows)} rows | {time.perf_counter() - started:.2f} | |", flush=True)
    show("Queue", "-w", folder, "review", "--out", imports.WORK / "out" / "queue.xlsx")
    show("Report", "-w", folder, "report")
    show("Export to Parquet", "-w", folder, "export", "verifications", "--out", imports.WORK / "out" / "all.parquet")
    print(f"The report has {(folder / 'report' / 'index.html').stat().st_size / 1e6:.2f} MB.")


def show(work, *arguments):
    seconds, megabytes = imports.measure([*IDTRAIL, *arguments], 1)
    print(f"| {work} | {seconds:.1f} | {megabytes:,.0f} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
