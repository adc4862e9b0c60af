"""Which columns of a table hold a classifier's scores, and which the taxa that they are for."""

import re
from collections import defaultdict
from dataclasses import dataclass

import polars as pl

from idtrail.errors import InputError
from idtrail.ingest.own_tables.columns import listed
from idtrail.tabular import cells
from idtrail.tabular.tables import Table, plain

MAX_COLUMNS = 1_000

_SCORE = ["score", "probability", "prob", "confidence", "combined_score", "vision_score"]
# `scientificName` comes last, since beside a prediction it is the record's own name.
_TAXON = [
    *("prediction", "predicted", "predicted_taxon", "predicted_species", "predicted_name", "predicted_label"),
    *("taxon", "taxon_name", "label", "species", "class", "name", "scientific_name"),
]
_PREFIXED = re.compile(r"(?i)^(?:score|probability|prob|p)[ _.:]+(\D+)$|^(\D+?)[ _.]+(?:score|probability|prob)$")
_ABOUT_THE_RECORD = re.compile(
    r"\w*(id|key|count|itude)|lat|lon|lng|year|month|day|date|x|y|n|index|row|rank|fold|total|sum|heldout"
    r"|(is|was)?(correct|right|wrong|verified|trained)|max|top|best|entropy|margin|split"
)


@dataclass(frozen=True)
class Pair:
    """The position of a column of scores, and of the column that names their taxon, or that name itself."""

    taxon: int | str
    score: int


@dataclass(frozen=True)
class Layout:
    name: str
    pairs: list[Pair]


def is_scores(table: Table) -> bool:
    return any(re.search("score|probability|confidence", plain(name)) for name in table.columns)


def find_layout(table: Table, taken: set[int | None]) -> Layout:
    """`taken` has the positions of the ids and of what describes the classifier."""
    if len(table.columns) > MAX_COLUMNS:
        raise InputError(
            f"{table.source} has {len(table.columns):,} columns, and a table of scores may have {MAX_COLUMNS:,}. "
            "Keep each record's best scores, in rows of id, taxon and score."
        )
    free = {position: name for position, name in enumerate(table.columns) if position not in taken}
    if pairs := _ranked(table, free):
        return Layout(f"top {len(pairs)}", pairs)
    if (score := table.find(*_SCORE)) is not None and (taxon := table.find(*_TAXON)) is not None:
        return Layout("long", [Pair(taxon, score)])
    if score is None and (pairs := _wide(table, free)):
        return Layout("wide", pairs)
    raise InputError(
        f"{table.source} is not a table of scores. It needs the columns taxon and score, or numbered pairs such as "
        f"taxon_1 and score_1, or a column score_<taxon> for each taxon. {listed(table.columns)}"
    )


def score_value(cell: pl.Expr) -> pl.Expr:
    return cells.number(cell.str.strip_chars_end("% ")) / pl.when(cell.str.ends_with("%")).then(100).otherwise(1)


def _ranked(table: Table, columns: dict[int, str]) -> list[Pair]:
    taxa: dict[int, list[int]] = defaultdict(list)
    scores: dict[int, list[int]] = defaultdict(list)
    for position, name in columns.items():
        if match := re.fullmatch(r"(\D*)(\d{1,3})(\D*)", plain(name)):
            rank, words = int(match[2]), match[1] + match[3]
            if re.search("score|prob|conf|^p$", words):
                scores[rank].append(position)
            elif re.search("pred|tax|species|name|label|class|top", words) and not re.search(
                "common|vernacular|id$|key$", words
            ):
                taxa[rank].append(position)
    if taxa.keys().isdisjoint(scores):
        return []
    for rank in taxa.keys() | scores.keys():
        if len(taxa[rank]) != 1 or len(scores[rank]) != 1:
            found = ", ".join(f'"{columns[position]}"' for position in taxa[rank] + scores[rank])
            raise InputError(f"{table.source}: rank {rank} needs one taxon column and one score column, not {found}.")
    return [Pair(taxa[rank][0], scores[rank][0]) for rank in sorted(taxa)]


def _wide(table: Table, columns: dict[int, str]) -> list[Pair]:
    """Columns such as `max_prob` look marked as scores too, and must not displace those named for species."""
    prefixed = _prefixed(columns)
    if prefixed and (
        any(_is_binomial(str(pair.taxon)) for pair in prefixed) or not any(map(_is_binomial, columns.values()))
    ):
        taxa = [pair for pair in prefixed if not _ABOUT_THE_RECORD.fullmatch(plain(str(pair.taxon)))]
        if taxa:
            return taxa
    marked = {pair.score for pair in prefixed}
    return _numeric(table, {position: name for position, name in columns.items() if position not in marked})


def _prefixed(columns: dict[int, str]) -> list[Pair]:
    matches = {position: _PREFIXED.match(name) for position, name in columns.items()}
    return [Pair(_spaced(match[1] or match[2]), position) for position, match in matches.items() if match]


def _numeric(table: Table, columns: dict[int, str]) -> list[Pair]:
    """With nothing to mark the taxa, they are the columns that have words for a name and mostly hold numbers."""
    named = {
        str(position): position
        for position, name in columns.items()
        if re.fullmatch(r"[^\W\d_]\D+", name) and (_is_binomial(name) or not _ABOUT_THE_RECORD.fullmatch(plain(name)))
    }
    majority = [score_value(pl.col(name)).count().cast(pl.Int64) * 2 - pl.col(name).count() for name in named]
    margins = [chunk.select(majority) for chunk in table.chunks(named)] if named else []
    positions = [named[margin.name] for margin in pl.concat(margins).sum() if margin.item() >= 0] if margins else []
    return [Pair(_spaced(columns[position]), position) for position in positions]


def _is_binomial(name: str) -> bool:
    return bool(re.fullmatch(r"[A-Z][a-z]+ [a-z-]{3,}", name))


def _spaced(name: str) -> str:
    """R puts dots where a column's name had spaces."""
    return re.sub(r"\.(?=\w)", " ", name)
