"""What is past a limit of docs/limits.md is refused by a process that is capped in memory and processor time."""

import gzip
import json
import os
import struct
import subprocess
import sys
import zipfile
import zlib

import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter
from isal import igzip
from pyarrow import parquet

from support.reading import read
from support.records import observation, write_zip
from support.workspaces import configure

MEMORY_MB, CPU_SECONDS = 1_000, 30
PROGRAM = f"""
import json, resource, sys
from click.testing import CliRunner
from idtrail.cli import main
from idtrail.ingest.vision.pictures import decode
resource.setrlimit(resource.RLIMIT_DATA, ({MEMORY_MB} << 20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, ({CPU_SECONDS},) * 2)
for arguments in json.load(sys.stdin):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    print(json.dumps([result.exit_code, result.stderr]))
print(json.dumps([1, decode(open("photo.png", "rb").read())]))
"""


def packed(path, start, filler, megabytes):
    with igzip.open(path, "wb", compresslevel=2) as file:
        file.write(start)
        for _ in range(megabytes):
            file.write(filler * ((1 << 20) // len(filler)))
    return path.name


def sparse(path, start, size):
    """A file whose end takes no room on disk."""
    with path.open("wb") as file:
        file.write(start)
        file.truncate(size)
    return path.name


def png_of(side):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 6, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(b"IDAT" + zlib.compress(bytes(1 << 20))) + chunk(b"IEND")


def oversized(folder):
    """Commands, each with what its refusal says."""

    def written(name, text):
        (folder / name).write_text(text)
        return name

    with xlsxwriter.Workbook(folder / "corner.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, ["gbifID", "eventDate"])
        sheet.write(1_048_575, 16_383, "x")
    # Parquet keeps a constant column in a few bytes.
    nothing = pa.table({f"x{n}": pa.nulls(1_000_000) for n in range(301)})
    parquet.write_table(nothing, folder / "cells.parquet")
    packed(folder / "lines.gz", b'{"id": 1, "quality_grade": "casual"}', b"\n", 400)
    with zipfile.ZipFile(folder / "spaces.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("occurrence.txt", b" " * (40 << 20))
    write_zip(folder / "twice.zip", {"lines.json.gz": (folder / "lines.gz").read_bytes()})
    write_zip(folder / "nested.zip", {"inner.zip": (folder / "twice.zip").read_bytes()})
    names = [f"Genus species{n}" for n in range(5_000)]
    pl.DataFrame({"reported": names, "verified": names}).write_csv(folder / "states.csv")
    reports = b"gbif_id,reported,verified\n" + b"1,Larus canus,\n" * 80_000
    imported = {
        (sparse(folder / "object.json", b'{"id": 1, "x": "' + b"x" * 5_000, 300 << 20),): "object of over 256 MB",
        (written("deep.json", '{"id": 1, "x":' + "[" * 2_000_000 + "]" * 2_000_000 + "}"),): "nests far deeper",
        ("lines.gz",): "expands over 250 times",
        ("spaces.zip",): "expands over 250 times",
        ("twice.zip",): "expands over 250 times",
        ("nested.zip",): "an archive inside an archive",
        (
            sparse(folder / "row.csv", b"gbifID,eventDate\n" + b"1,2021-05-17\n" * 90_000, 64 << 20),
        ): "is over 8 MB long",
        (written("wide.csv", "gbifID,eventDate" + ",x" * 20_000 + "\n"),): "a table may have 16,384",
        ("corner.xlsx",): "over 50,000,000 cells",
        (sparse(folder / "reports.csv", reports, (2 << 30) + 1), "--as", "reports"): "over 2 GB",
        (written("scores.csv", "gbif_id" + ",x" * 1_000 + "\n"), "--as", "scores"): "may have 1,000",
    }
    settings = {
        f'[regions.NO]\ncountry = "NO"\n[studies.s]\nregions = ["NO"]\nstates = {json.dumps(names)}': "at most 200",
        "x = " + "[" * 100_000: "nests too deeply",
        "#" * 2_000_000: "over 1 MB",
    }
    for n, text in enumerate(settings):
        configure(folder / f"settings-{n}", text)
    return [
        *((["-w", "workspace", "import", *arguments], message) for arguments, message in imported.items()),
        *((["-w", f"settings-{n}", "deployments"], message) for n, message in enumerate(settings.values())),
        (["fit", "cells.parquet", "--out", "out"], "over 300,000,000 cells"),
        (["fit", "states.csv", "--out", "out"], "5,000 verified names, too many"),
    ]


@pytest.mark.extended
def test_what_is_past_a_limit_is_refused_within_the_caps(tmp_path):
    commands, messages = zip(*oversized(tmp_path), strict=True)
    (tmp_path / "photo.png").write_bytes(png_of(12_000))
    # The cap also counts memory that is only reserved, as by Arrow's own allocator and for each thread.
    frugal = os.environ | {"ARROW_DEFAULT_MEMORY_POOL": "system", "POLARS_MAX_THREADS": "2", "OMP_NUM_THREADS": "1"}
    line, given = [sys.executable, "-c", PROGRAM], json.dumps(commands)
    result = subprocess.run(line, input=given, cwd=tmp_path, env=frugal, capture_output=True, text=True, check=False)
    assert result.returncode == 0, (result.stdout, result.stderr[-3_000:])
    refusals = [json.loads(line) for line in result.stdout.splitlines()]
    wrong = [
        (message, code, said[:300])
        for message, (code, said) in zip([*messages, "oversized"], refusals, strict=True)
        if code != 1 or message not in said or len(said) > 1_000
    ]
    assert not wrong
    assert not (tmp_path / "workspace").exists()


def test_json_may_nest_500_deep_and_a_small_file_may_shrink_any_amount(tmp_path):
    text = json.dumps(observation(1, description="@")).replace('"@"', "[" * 500 + "]" * 500)
    (tmp_path / "r.gz").write_bytes(gzip.compress(text.encode() + b"\n" * 5_000_000))
    assert read(tmp_path / "r.gz")[1].rows_kept == 1
