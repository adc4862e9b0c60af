"""A table of what a classifier made of each record: long, wide or top-k."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

import polars as pl

from idtrail.digest import digest
from idtrail.errors import InputError
from idtrail.ingest.intake import Intake, unreadable
from idtrail.ingest.own_tables.columns import ID_FAULTS, ID_SPELLINGS, STATED_ID, ids, listed, saved_at, taxon_name
from idtrail.ingest.own_tables.score_layouts import Layout, find_layout, score_value
from idtrail.store.kind import TIME
from idtrail.store.kinds import SCORES
from idtrail.tabular import cells
from idtrail.tabular.source import Source
from idtrail.tabular.tables import ROW, Table, open_table

UNVERSIONED = "unversioned"
MAX_SCORES = 10_000_000
# Single precision and rounding can leave a probability just above 1.
MAX_SCORE = 1.001

_SPELLINGS = {
    **ID_SPELLINGS,
    "occurrence": ["occurrenceID"],
    "classifier": ["classifier", "classifier_name", "model", "model_name"],
    "classifier_version": ["classifier_version", "model_version", "version"],
    "was_trained_on": ["was_trained_on", "trained_on", "trained", "score_trained", "in_training", "in_training_set"],
    "photo": ["photo_id", "image_id", "photo", "image", "photo_url", "image_url"],
}
_INATURALIST_PAGE = r"^https?://[^/]*inaturalist[^/]*/observations/(\d+)$"


@dataclass(frozen=True)
class Classifier:
    """What the user says of the scores in a file. It outranks the file's own columns."""

    name: str | None = None
    version: str | None = None
    # The ids of the records that it was trained on, by their kind.
    trained_on: dict[str, list[int]] | None = None

    @classmethod
    def stated(cls, name: str | None, version: str | None, trained_on: str | Path | None) -> Self:
        return cls(name or None, version or None, _read_ids(Path(trained_on)) if trained_on else None)

    @property
    def fingerprint(self) -> str:
        return digest(self)


def read_scores(table: Table, classifier: Classifier, intake: Intake) -> None:
    """A record's scores are kept or rejected together: with one of them lost, the rest would mislead."""
    positions = _id_positions(table, _SPELLINGS)
    layout = find_layout(table, set(positions.values()))
    intake.format = f"scores ({layout.name})"
    rows, scores = _read(table, positions, layout)
    intake.reject_malformed(table)
    if rows.is_empty():
        return
    if _is_in_per_cent(rows, scores):
        intake.format = f"scores ({layout.name}, in per cent)"
        scores = scores.with_columns(pl.col("score") / 100)
    rows = _described(rows, classifier, table.source)
    rows = _sift(rows, scores, intake)
    intake.keep(SCORES, _by_record(rows, scores, table.source), from_rows=len(rows))


def _id_positions(table: Table, spellings: dict[str, list[str]]) -> dict[str, int | None]:
    positions = {f"${name}": table.find(*each) for name, each in spellings.items()}
    if all(positions.get(name) is None for name in ("$gbif_id", "$observation_id", "$occurrence")):
        raise InputError(f"{table.source} has no column gbif_id or observation_id. {listed(table.columns)}")
    return positions


def _read_ids(path: Path) -> dict[str, list[int]]:
    table = open_table(Source(path))
    rows = table.whole(_id_positions(table, ID_SPELLINGS)).with_columns(ids())
    table.refuse_malformed()
    if rows.is_empty():
        raise InputError(f"{path} lists no training records.")
    if faulty := rows.filter(pl.any_horizontal(ID_FAULTS.values()))[ROW].to_list():
        raise InputError(f"{path}: data row {faulty[0]} does not hold an id with all its digits.")
    return {name: rows[name].drop_nulls().sort().to_list() for name in ID_SPELLINGS if rows[name].count()}


def _read(table: Table, positions: dict[str, int | None], layout: Layout) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The file's rows without their scores, and the scores, each with the number of its row."""
    wanted = positions | {f"score{n}": pair.score for n, pair in enumerate(layout.pairs)}
    wanted |= {f"taxon{n}": pair.taxon for n, pair in enumerate(layout.pairs) if isinstance(pair.taxon, int)}
    rows, scores = [], []
    for chunk in table.chunks(wanted):
        page = pl.col("$occurrence").str.extract(_INATURALIST_PAGE)
        rows.append(chunk.select(ROW, *positions).with_columns(pl.col("$observation_id").fill_null(page)))
        stated = pl.concat(
            chunk.select(
                ROW, name=pl.lit(pair.taxon) if isinstance(pair.taxon, str) else f"taxon{n}", cell=f"score{n}"
            ).drop_nulls("cell")
            for n, pair in enumerate(layout.pairs)
        )
        names = stated.select(pl.col("name").unique()).with_columns(spelt=taxon_name(pl.col("name")))
        names = names.filter(pl.col("spelt").str.contains(r"\p{L}"))
        name = pl.col("name").replace_strict(names["name"], names["spelt"], default=None, return_dtype=pl.String)
        scores.append(stated.select(ROW, name.cast(pl.Categorical), score=score_value(pl.col("cell"))))
        if sum(map(len, scores)) > MAX_SCORES:
            raise InputError(
                f"{table.source} has over {MAX_SCORES:,} scores. Keep the best, or split it by record "
                "and give every part the same --classifier."
            )
    return (pl.concat(rows).with_columns(ids()), pl.concat(scores)) if rows else (pl.DataFrame(), pl.DataFrame())


def _is_in_per_cent(rows: pl.DataFrame, scores: pl.DataFrame) -> bool:
    """Only if a typical record's scores add up to about 100. Anything less could be logits."""
    if not (scores["score"] > MAX_SCORE).any():
        return False
    of_one_photo = [f"${name}" for name in _SPELLINGS]
    totals = scores.join(rows, on=ROW).group_by(of_one_photo).agg(pl.col("score").sum())
    return bool(totals.select(pl.col("score").median().is_between(90, 101)).item())


def _described(rows: pl.DataFrame, classifier: Classifier, source: Source) -> pl.DataFrame:
    was_trained_on = cells.flag(pl.col("$was_trained_on"))
    if classifier.trained_on:
        if not any(rows[name].count() for name in classifier.trained_on):
            [listed_by] = classifier.trained_on if len(classifier.trained_on) == 1 else ["ids"]
            raise InputError(f"The training records are listed by {listed_by}, which {source} does not have.")
        among = [pl.col(name).is_in(known) for name, known in classifier.trained_on.items()]
        was_trained_on = pl.any_horizontal(*among, was_trained_on).fill_null(False)
    return rows.with_columns(
        classifier=pl.coalesce(
            pl.lit(classifier.name), "$classifier", pl.lit(Path(source.name.removesuffix(".gz")).stem)
        ),
        classifier_version=pl.coalesce(pl.lit(classifier.version), "$classifier_version", pl.lit(UNVERSIONED)),
        was_trained_on=was_trained_on,
    )


def _sift(rows: pl.DataFrame, scores: pl.DataFrame, intake: Intake) -> pl.DataFrame:
    score = pl.col("score")
    rows = intake.sift(rows, {**ID_FAULTS, "has no score": ~pl.col(ROW).is_in(scores[ROW].implode())}, STATED_ID)
    rows = rows.with_columns(record=pl.col(ROW).first().over(SCORES.key))
    scores = scores.join(rows.select(ROW, "record", "$photo"), on=ROW)
    faults = {
        reason: pl.col(ROW).is_in(scores.filter(fault)[ROW].implode())
        for reason, fault in {
            "has a score that is not a number": score.is_null(),
            "has a score outside 0 to 1 (give probabilities, or per cent with a % sign)": ~score.is_between(
                0, MAX_SCORE
            ),
            "has a score with no taxon name": pl.col("name").is_null(),
            "has the id and the taxon of another row, with another score": pl.col(ROW).is_in(
                _at_odds(scores).implode()
            ),
        }.items()
    }
    faults["has a training flag that is neither true nor false"] = unreadable("$was_trained_on", "was_trained_on")
    faults["is of a record that has a rejected row"] = pl.any_horizontal(faults.values()).any().over("record")
    return intake.sift(rows, faults, STATED_ID)


def _at_odds(scores: pl.DataFrame) -> pl.Series:
    """Within a row, a name can come twice, as when two spellings mean one taxon. Across rows it cannot."""
    key = ("record", "$photo", "name")
    repeated = scores.filter(pl.col(ROW).min().over(key) != pl.col(ROW).max().over(key))
    totals = repeated.group_by(*key, ROW).agg(pl.col("score").sum())
    return totals.filter(pl.col("score").n_unique().over(key) > 1)[ROW]


def _by_record(rows: pl.DataFrame, scores: pl.DataFrame, source: Source) -> pl.DataFrame:
    """A record's score is the mean over its photos, if each has rows of its own."""
    records = rows.group_by("record").agg(
        pl.col(SCORES.key).first(), pl.col("was_trained_on").max(), photos=pl.col("$photo").n_unique()
    )
    lists = (
        scores.join(rows.select(ROW, "record", "$photo"), on=ROW)
        .filter(pl.col(ROW) == pl.col(ROW).min().over("record", "$photo", "name"))
        .join(records.select("record", "photos"), on="record")
        .group_by("record", "name")
        .agg((pl.col("score") / pl.col("photos")).sum().clip(upper_bound=1))
        .group_by("record")
        .agg(scores=pl.struct(pl.col("name").cast(pl.String), "score"))
    )
    return records.join(lists, on="record").select(
        *SCORES.key,
        pl.col("scores").list.sort(),
        "was_trained_on",
        updated_at=pl.lit(saved_at(source.path), TIME),
        fetched_at=pl.lit(datetime.now(UTC), TIME),
    )
