"""An expert's verdicts: a filled-in review workbook, or any table of record ids and names."""

import difflib
from collections.abc import Callable, Sequence

import polars as pl

from idtrail.errors import InputError
from idtrail.ingest.intake import Intake
from idtrail.ingest.own_tables.columns import ID_SPELLINGS, listed, saved_at, taxon_name
from idtrail.store.kind import TIME
from idtrail.store.kinds import VERDICTS
from idtrail.tabular import cells
from idtrail.tabular.tables import Table

# Runs SQL, with its parameters, on the published tables.
type Published = Callable[[str, Sequence[object]], pl.DataFrame]

SPELLINGS = {
    **ID_SPELLINGS,
    "record_id": ["record_id"],
    "link": ["link", "url"],
    "verdict": ["verdict", "expert_verdict", "expert_name"],
    "present": ["present_name"],
    "alternative": ["likely_alternative", "alternative_name", "alternative"],
    "audit": ["audit", "is_audit"],
}
_AGREES = ["present name", "present", "right", "correct", "confirmed", "agree", "ok", "yes", "true"]
_ALTERNATIVE = ["alternative", "the alternative", "likely alternative"]
_DISAGREES = ["wrong", "incorrect", "no", "false", "disagree"]
_PASSES = ["unsure", "not sure", "uncertain", "skip", "pass"]
_RECORDS = """
    select record_id, observation_id, gbif_id from verifications
    where record_id in (select unnest(?)) or observation_id in (select unnest(?)) or gbif_id in (select unnest(?))
"""
_NAMES = """
    select name from taxa
    union select unnest([reported_name, accepted_name])
    from (select distinct reported_name, accepted_name from verifications)
    union select gbif_name from occurrences
    union select name from sensitive_names
    union select name from scores
"""


def is_verdicts(table: Table) -> bool:
    return any(map(table.has, SPELLINGS["verdict"]))


def read_verdicts(table: Table, published: Published, intake: Intake) -> None:
    intake.format = "verdicts"
    positions = {f"${name}": table.find(*spellings) for name, spellings in SPELLINGS.items()}
    has_id = any(positions[f"${name}"] is not None for name in ("record_id", "link", *ID_SPELLINGS))
    if not has_id or positions["$verdict"] is None:
        lacking = "verdict" if has_id else "record id, link, observation_id or gbif_id"
        raise InputError(
            f"{table.source} is not a table of verdicts: it has no column {lacking}. " + listed(table.columns)
        )
    rows = table.whole(positions)
    intake.reject_malformed(table)
    if rows.is_empty():
        return
    word = pl.col("$verdict").str.to_lowercase().str.replace_all(r"\s+", " ").str.strip_chars(" .!")
    cell = pl.when(word.is_in(_AGREES)).then("$present").when(word.is_in(_ALTERNATIVE)).then("$alternative")
    rows = _with_records(rows, published).with_columns(
        name=taxon_name(cell.when(~word.is_in([*_DISAGREES, *_PASSES, "withdraw"])).then("$verdict")),
        present_name=taxon_name(pl.col("$present")),
        is_audit=cells.flag(pl.col("$audit")).fill_null(False),
    )
    known = set(published(_NAMES, ()).to_series().drop_nulls())
    unknown = [name for name in rows["name"].drop_nulls().unique() if not _is_plausible(name, known)]
    faults = {
        "says that the name is wrong, but not what it is": word.is_in(_DISAGREES),
        "picks a name that its row does not have": (word.is_in(_AGREES) | word.is_in(_ALTERNATIVE))
        & pl.col("name").is_null(),
        "has no verdict": pl.col("name").is_null() & word.ne_missing("withdraw"),
        "names no record of this workspace": pl.col("record_id").is_null(),
        'has a name that is misspelt or not known here (give a scientific name, or "other")': pl.col("name").is_in(
            unknown
        ),
    }
    stated_id = pl.coalesce("observation_id", "gbif_id", "$observation_id", "$gbif_id")
    rows = intake.sift(rows, faults, stated_id)
    disagreeing = pl.col("name").n_unique().over("record_id") > 1
    rows = intake.sift(rows, {"has the record of another row, with another verdict": disagreeing}, stated_id)
    # Only a record that is known by nothing else can have its key changed by a later pull.
    gbif_id = pl.when(pl.col("record_id").str.starts_with("gbif:")).then("gbif_id")
    kept = ("record_id", "observation_id", gbif_id, "name", "present_name", "is_audit")
    intake.keep(VERDICTS, rows.select(*kept, updated_at=pl.lit(saved_at(table.source.path), TIME)))


def _with_records(rows: pl.DataFrame, published: Published) -> pl.DataFrame:
    """The rows with the ids of the record that each names, by the first of its cells that is filled."""
    pages = {"observation_id": r"/observations/(\d+)", "gbif_id": r"/occurrence/(\d+)"}
    stated = rows.select(
        record_id="$record_id",
        **{
            name: cells.identifier(pl.coalesce(pl.col(f"${name}", "$link").str.extract(page), f"${name}"))
            for name, page in pages.items()
        },
    )
    records = published(_RECORDS, [column.drop_nulls().to_list() or None for column in stated])
    by_each = (records.drop_nulls(name).unique(name).select(name, found="record_id") for name in stated.columns)
    found = [stated.join(each, on=each.columns[0], how="left", maintain_order="left")["found"] for each in by_each]
    return rows.with_columns(record_id=pl.coalesce(found)).join(
        records, on="record_id", how="left", maintain_order="left"
    )


def _is_plausible(name: str, known: set[str]) -> bool:
    """A slip or a vernacular name would pass for some other species, and turn a right report into a wrong one."""
    genus, *epithets = name.split()
    if name == "other" or name in known or " ".join([genus, *epithets[:1]]) in known:
        return True
    relatives = [words for each in known if (words := each.split())[:1] == [genus]]
    theirs = [words[1] for words in relatives if len(words) > 1]
    return bool(relatives) and not (epithets and difflib.get_close_matches(epithets[0], theirs, 1, 0.8))
