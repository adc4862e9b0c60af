"""Large inputs made from real records: each is repeated under new ids, users and points."""

import gzip
import json
import random
import zipfile

from isal import igzip

from benchmarks.measuring import DATA

FIELDS = [
    *["id", "created_at", "updated_at", "observed_on", "location", "public_positional_accuracy", "obscured", "captive"],
    *["quality_grade", "license_code", "community_taxon_id", "taxon", "user", "photos", "identifications"],
]
IDENTIFICATIONS_PER_RECORD = 2.4


def full_records(path, count):
    """One JSON array of v1 records with every field, about 30 kB each."""
    files = sorted((DATA / "parks" / "full-records").iterdir())
    records = [record for file in files for record in json.loads(gzip.decompress(file.read_bytes()))]
    with path.open("w", encoding="utf-8") as out:
        for n in range(count):
            copy, record = divmod(n, len(records))[0], records[n % len(records)]
            shift = copy * 10**10
            out.write("," if n else "[")
            nested = {
                key: [item | {"id": item["id"] + shift} for item in record[key]]
                for key in ("identifications", "photos", "comments", "ofvs")
            }
            json.dump(record | nested | {"id": record["id"] + shift}, out, ensure_ascii=False, separators=(",", ":"))
        out.write("]")


def darwin_core(path, count):
    """The gull download's 257 columns. The extensions stay small, so that the peer does not pay to unpack them."""
    draw = random.Random(0)
    with (
        zipfile.ZipFile(next((DATA / "gulls").glob("*.zip"))) as real,
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        for name in set(real.namelist()) - {"occurrence.txt"}:
            archive.writestr(name, real.read(name))
        header, *rows = (line.split("\t") for line in real.read("occurrence.txt").decode().splitlines())
        at = {name: header.index(name) for name in header}
        with archive.open("occurrence.txt", "w", force_zip64=True) as out:
            out.write("\t".join(header).encode() + b"\n")
            for n, observation_id in enumerate(draw.sample(range(10**6, 4 * 10**8), count)):
                row = draw.choice(rows).copy()
                link = f"https://www.inaturalist.org/observations/{observation_id}"
                row[at["gbifID"]] = str(10**9 + 7 * n)
                row[at["catalogNumber"]] = row[at["identifier"]] = str(observation_id)
                row[at["occurrenceID"]] = row[at["references"]] = link
                row[at["recordedBy"]] += f"-{draw.randrange(100)}"
                for name in ("decimalLatitude", "decimalLongitude"):
                    row[at[name]] = f"{float(row[at[name]]) + draw.uniform(-0.1, 0.1):.6f}"
                out.write("\t".join(row).encode() + b"\n")


def histories(folder, count, per_file=500_000):
    """Gzipped lines of the fields that a pull asks for, with 2.4 identifications a record."""
    draw = random.Random(0)
    by_length = {}
    for file in sorted((DATA / "parks" / "observations").iterdir()):
        for line in gzip.decompress(file.read_bytes()).splitlines():
            record = json.loads(line)
            by_length.setdefault(min(len(record["identifications"]), 3), []).append(_template(record))
    mean_of_long = sum(len(users) for _, users in by_length[3]) / len(by_length[3])
    share_long = (IDENTIFICATIONS_PER_RECORD - 2) / (mean_of_long - 2)
    folder.mkdir()
    for start in range(0, count, per_file):
        with igzip.open(folder / f"{start}.jsonl.gz", "wb", compresslevel=1) as out:
            for n in range(start, min(start + per_file, count)):
                template, users = draw.choice(by_length[3 if draw.random() < share_long else 2])
                # The number of users grows with the number of records, as it does in real data.
                shift = draw.randrange(count // 50_000 + 1) * 10**8
                values = [n + 1, template[1] + shift]
                for position, user in enumerate(users):
                    values += [n * 100 + position + 1, user + shift]
                out.write(template[0] % tuple(values))


def _template(record):
    history = sorted(record["identifications"], key=lambda each: each["id"])
    kept = ("created_at", "current", "hidden", "vision", "disagreement", "taxon_change", "taxon_id", "taxon")
    blank = {"id": "@", "user": {"id": "@"}}
    slim = blank | {key: record[key] for key in FIELDS if key not in blank}
    slim["identifications"] = [blank | {key: each[key] for key in kept} for each in history]
    text = json.dumps(slim, separators=(",", ":")).replace("%", "%%").replace('"@"', "%d") + "\n"
    return (text.encode(), record["user"]["id"]), [each["user"]["id"] for each in history]
