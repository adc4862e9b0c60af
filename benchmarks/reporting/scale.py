"""The example queries and the report, on the workspace of 5 million records that `ingest.imports` leaves."""

import re
import time

import duckdb

import idtrail
from benchmarks.ingest import imports
from benchmarks.measuring import IDTRAIL, ROOT, WORK, measure, target

QUERIES = re.findall(r"```sql\n(.*?)```", (ROOT / "docs" / "queries.md").read_text(encoding="utf-8"), re.DOTALL)


def main():
    if not ((folder := imports.LARGE) / "idtrail.duckdb").exists():
        imports.scale()
    idtrail.refit(folder)
    seconds = []
    for sql in QUERIES:
        started = time.perf_counter()
        with duckdb.connect(folder / "idtrail.duckdb", read_only=True) as db:
            db.sql(sql.replace("Simularus albus", imports.STATES[0]).replace("'NO'", "'US'")).fetchall()
        seconds.append(time.perf_counter() - started)
    work = "Each example query at 5 million records, with opening the database (the study has no map)"
    target(work, f"{min(seconds):.2f} to {max(seconds):.2f} s", "Within a second", max(seconds) <= 1)
    cost, size = measure([*IDTRAIL, "-w", folder, "report"]), (folder / "report" / "index.html").stat().st_size / 1e6
    target("The report there", f"{size:.2f} MB, written in {cost}", "Under 5 MB at a million records", size < 5)
    for name, *arguments in (["review"], ["export", "verifications"]):
        out = WORK / ("queue.xlsx" if name == "review" else "all.parquet")
        print(f"| `{name}` there | {measure([*IDTRAIL, '-w', folder, name, *arguments, '--out', out], 1, out)} | | |")


if __name__ == "__main__":
    main()
