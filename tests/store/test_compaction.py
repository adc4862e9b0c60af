import random

import polars as pl

import idtrail
from idtrail.store import compaction
from idtrail.store.kinds import OBSERVATIONS
from support.records import ident, observation, occurrence, write_dwca, write_lines
from support.workspaces import table, twin

NAMES = ["Larus argentatus", "Larus canus", "Larus vetus"]


def stored(folder, kind):
    workspace = idtrail.Workspace.open(folder)
    return [
        pl.read_parquet((workspace.batches / b.file).read_bytes())
        for b in workspace.manifest().batches
        if b.kind == kind
    ]


def test_compaction_loses_no_version_and_changes_no_table(workspace, tmp_path, monkeypatch):
    draw = random.Random(0)
    idtrail.Workspace.create(workspace, "")
    plain = twin(workspace, tmp_path / "plain")
    nights = []
    for night in range(9):
        records = [
            observation(
                n, *(ident(draw.choice(NAMES), user) for user in range(1, draw.randint(1, 4))), day=draw.randint(0, 2)
            )
            for n in draw.sample(range(5001, 5030), 10)
        ]
        time = f"2024-01-{draw.randint(10, 20)}T00:00:00Z"
        listed = [occurrence(n, draw.choice(NAMES[:2]), lastInterpreted=time) for n in range(1, 10)]
        nights.append([write_lines(tmp_path / f"{night}.json", records), write_dwca(tmp_path / f"{night}.zip", listed)])
    monkeypatch.setattr(compaction, "FAN_IN", 3)
    for files in nights:
        idtrail.import_files(files, workspace)
    (workspace / "store" / "database" / "current.duckdb").unlink()
    idtrail.publish(workspace)
    monkeypatch.undo()
    idtrail.import_files([file for files in nights for file in files], plain)

    assert len(stored(workspace, "observations")) < 3
    assert len(pl.concat(stored(workspace, "occurrences"))) <= 9 * 2
    versions = [
        pl.concat(stored(each, "observations")).select(OBSERVATIONS.content).write_ndjson()
        for each in (workspace, plain)
    ]
    assert set(versions[0].splitlines()) == set(versions[1].splitlines())
    for name in ("verifications", "identifications", "occurrences", "taxa"):
        assert table(workspace, name).equals(table(plain, name))
