"""Searching a whole workspace for values: in every file's bytes, and in what each format decodes to."""

import re
import sqlite3
import struct
from contextlib import closing

import duckdb
import polars as pl

import idtrail
from idtrail.database import literal
from support.workspaces import table


def traces(workspace, *, numbers=(), texts=(), points=()):
    """The files that hold any of the values, each with one that it holds.

    Numbers of fewer than five bytes turn up in compressed data by chance, so those are looked for only once decoded.
    """
    words = {*map(str, numbers), *map(repr, points)}
    raw = [text.encode() for text in texts]
    raw += [struct.pack("<Q", number) for number in numbers if number >= 2**40]
    raw += [struct.pack("<d", point) for point in points]
    found = {}
    for path in workspace.rglob("*"):
        if path.is_file():
            content, text = path.read_bytes(), "\n".join(_decoded(path))
            hits = [each for each in raw if each in content] + [each for each in texts if each in text]
            if hits := hits or sorted(words.intersection(re.findall(r"(?<![\w.])\d+(?:\.\d+)?(?!\w)", text))):
                found[path.relative_to(workspace).as_posix()] = hits[0]
    return found


def marks_of(workspace, observation_id):
    """All that would give away the observer of a record, as `traces` takes it."""
    sql = "from verifications where observer = (select observer from verifications where observation_id = ?)"
    theirs = idtrail.query(sql, workspace, [observation_id])
    copies = table(workspace, "occurrences").join(theirs, on="record_id", how="semi")
    photos = table(workspace, "photos").join(theirs, on="observation_id", how="semi")
    people = {*theirs["observer"], *copies["observer"]}
    ids = {*theirs["observation_id"], *theirs["gbif_id"], *photos["photo_id"]} - {None}
    others = set(table(workspace).join(theirs, on="record_id", how="anti")["latitude"])
    return {
        "numbers": ids | {int(person, 16) for person in people},
        "texts": [*people, *theirs["record_id"]],
        "points": {point for point in set(theirs["latitude"].drop_nulls()) - others if round(point, 3) != point},
    }


def _decoded(path):
    if path.suffix == ".parquet":
        yield _as_text(pl.read_parquet(path.read_bytes()))
    elif path.suffix == ".duckdb":
        with duckdb.connect() as db:
            db.execute(f"attach {literal(path)} as searched (read_only); use searched")
            for (name,) in db.sql("show tables").fetchall():
                yield _as_text(db.table(name).pl())
    elif path.suffix == ".sqlite":
        with closing(sqlite3.connect(path)) as db:
            yield from db.iterdump()
    elif path.suffix == ".nc":
        import xarray as xr

        with xr.open_datatree(path, engine="h5netcdf") as tree:
            for node in tree.subtree:
                yield repr(node.attrs)
                yield from (repr(each.values.tolist()) for each in node.variables.values() if each.dtype.kind != "f")
    else:
        yield path.read_bytes().decode(errors="ignore")


def _as_text(rows):
    return rows.select(pl.exclude(pl.Binary)).write_ndjson()
