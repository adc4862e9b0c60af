"""iNaturalist's JSON records, v1 or v2, as rows. The fields declared here are all that is asked for or read."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from itertools import chain
from operator import attrgetter
from typing import Annotated, Any

import msgspec
import polars as pl
import pyarrow as pa

from idtrail.ingest.licences import licence_codes
from idtrail.store.kind import TIME
from idtrail.store.kinds import IDENTIFICATION, PHOTO
from idtrail.store.pseudonyms import Pseudonyms
from idtrail.tabular.cells import iso_times

type Id = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]


class Reference(msgspec.Struct, gc=False):
    id: Id | None = None


class Taxon(msgspec.Struct, gc=False):
    id: Id
    name: str | None = None
    rank: str | None = None
    rank_level: float | None = None
    is_active: bool = True
    ancestor_ids: tuple[Id, ...] | None = None
    current_synonymous_taxon_ids: tuple[Id, ...] | None = None


class Identification(msgspec.Struct, gc=False):
    id: Id
    created_at: str | None = None
    current: bool | None = None
    hidden: bool | None = None
    vision: bool | None = None
    disagreement: bool | None = None
    taxon_change: Reference | None = None
    taxon_id: Id | None = None
    taxon: Taxon | None = None
    user: Reference | None = None


class Photo(msgspec.Struct, gc=False):
    id: Id | None = None
    url: str | None = None
    license_code: str | None = None


class Observation(msgspec.Struct, gc=False):
    id: Id | None = None
    created_at: str | None = None
    updated_at: str | None = None
    observed_on: str | None = None
    # "latitude,longitude", which pyinaturalist saves as a pair.
    location: str | tuple[float, float] | None = None
    # Not `positional_accuracy`, which stays small when the point is obscured.
    public_positional_accuracy: float | None = None
    obscured: bool | None = None
    place_ids: list[Id] | None = None
    captive: bool | None = None
    quality_grade: str | None = None
    license_code: str | None = None
    community_taxon_id: Id | msgspec.UnsetType | None = msgspec.UNSET
    taxon: Taxon | None = None
    user: Reference | None = None
    photos: list[Photo] | None = None
    identifications: list[Identification] | None = None


def fields(record: type[msgspec.Struct] = Observation) -> str:
    """The declared fields, in the RISON that v2's `fields` parameter takes."""

    def spell(declared: msgspec.inspect.Type) -> str:
        match declared:
            case msgspec.inspect.StructType(fields=members):
                return f"({','.join(f'{member.encode_name}:{spell(member.type)}' for member in members)})"
            case msgspec.inspect.UnionType(types=[inner, *_]) | msgspec.inspect.ListType(item_type=inner):
                return spell(inner)
        return "!t"

    return spell(msgspec.inspect.type_info(record))


def observation_rows(
    records: Sequence[Observation], pseudonyms: Pseudonyms, fetched_at: datetime | None
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Rows of observations, and of the taxa embedded in them."""
    points = [r.location if not isinstance(r.location, tuple) else "{},{}".format(*r.location) for r in records]
    location = pl.Series(points, dtype=pl.String).str.split_exact(",", 1).struct.unnest()
    latitude, longitude = (part.str.strip_chars().cast(pl.Float64, strict=False) for part in location)
    histories = [_history(record) for record in records]
    rows = pl.DataFrame(
        {
            "observation_id": _column(records, "id", pl.Int64),
            "updated_at": iso_times(_column(records, "updated_at", pl.String)),
            "created_at": iso_times(_column(records, "created_at", pl.String)),
            "observed_on": _column(records, "observed_on", pl.String).str.head(10).str.to_date("%F", strict=False),
            "observer": pseudonyms.of_user_ids(_ids(r.user for r in records)),
            "latitude": latitude,
            "longitude": longitude,
            "coordinate_uncertainty_m": _column(records, "public_positional_accuracy", pl.Float64),
            "is_obscured": _column(records, "obscured", pl.Boolean),
            "place_ids": _id_lists([r.place_ids and sorted(r.place_ids) for r in records]),
            "is_captive": _column(records, "captive", pl.Boolean),
            "quality_grade": _column(records, "quality_grade", pl.String),
            "licence": licence_codes(_column(records, "license_code", pl.String)),
            "taxon_id": _ids(r.taxon for r in records),
            "community_taxon_id": pl.Series([r.community_taxon_id or None for r in records], dtype=pl.Int64),
            "photos": _nested([r.photos for r in records], _photo_rows),
            "identifications": _nested(histories, lambda flat: _identification_rows(flat, pseudonyms)),
        }
    ).with_columns(fetched_at=pl.lit(fetched_at, TIME), is_community_computed=False)

    # Each taxon as the latest record that embeds it has it.
    seen: dict[int, tuple[Taxon, int]] = {}
    for index in rows["updated_at"].arg_sort().to_list():
        record = records[index]
        for identification in record.identifications or ():
            if (taxon := identification.taxon) and taxon.name:
                seen[taxon.id] = taxon, index
        if (taxon := record.taxon) and taxon.name:
            seen[taxon.id] = taxon, index
    seen_at = rows["updated_at"].gather([index for _, index in seen.values()])
    return rows, taxon_rows([taxon for taxon, _ in seen.values()], fetched_at, seen_at)


def taxon_rows(taxa: Sequence[Taxon], fetched_at: datetime | None, seen_at: pl.Series | None = None) -> pl.DataFrame:
    # An observation's taxon is among its own ancestor_ids, and an identification's is not.
    ancestors = [ids[:-1] if (ids := t.ancestor_ids) and ids[-1] == t.id else ids for t in taxa]
    return (
        pl.DataFrame(
            {
                "taxon_id": _column(taxa, "id", pl.Int64),
                "name": _column(taxa, "name", pl.String),
                "rank": _column(taxa, "rank", pl.String),
                "rank_level": _column(taxa, "rank_level", pl.Float64),
                "is_active": _column(taxa, "is_active", pl.Boolean),
                "ancestor_ids": _id_lists(ancestors),
                "successor_ids": _id_lists([t.current_synonymous_taxon_ids or () for t in taxa]),
            }
        )
        .with_columns(
            updated_at=pl.lit(None, TIME) if seen_at is None else seen_at, fetched_at=pl.lit(fetched_at, TIME)
        )
        .filter(pl.col("name").is_not_null())
    )


def _history(record: Observation) -> list[Identification] | None:
    """The identifications in order, or None if the record was fetched without a field that linking needs."""
    history = record.identifications
    if history is None or record.user is None or record.community_taxon_id is msgspec.UNSET:
        return None
    for identification in history:
        if identification.user is None or identification.current is None:
            return None
    return history if len(history) < 2 else sorted(history, key=attrgetter("id"))


def _identification_rows(flat: list[Identification], pseudonyms: Pseudonyms) -> pl.Series:
    return pl.DataFrame(
        {
            "identification_id": [i.id for i in flat],
            "identifier": pseudonyms.of_user_ids(_ids(i.user for i in flat)),
            "taxon_id": [i.taxon.id if i.taxon else i.taxon_id for i in flat],
            "created_at": iso_times(_column(flat, "created_at", pl.String)),
            "is_current": [i.current for i in flat],
            "is_hidden": [i.hidden is True for i in flat],
            "is_taxon_change": [i.taxon_change is not None and i.taxon_change.id is not None for i in flat],
            "is_from_suggestion": [i.vision for i in flat],
            "disagreement": [i.disagreement for i in flat],
        },
        schema=IDENTIFICATION,
    ).to_struct()


def _photo_rows(flat: list[Photo]) -> pl.Series:
    licences = licence_codes(_column(flat, "license_code", pl.String))
    return pl.DataFrame(
        {"photo_id": [p.id for p in flat], "url": [p.url for p in flat], "licence": licences}, PHOTO
    ).to_struct()


def _column(records: Sequence[Any], field: str, dtype: Any) -> pl.Series:
    return pl.Series(field, list(map(attrgetter(field), records)), dtype=dtype)


def _ids(references: Iterable[Reference | Taxon | None]) -> pl.Series:
    return pl.Series([reference and reference.id for reference in references], dtype=pl.Int64)


def _id_lists(lists: Sequence[Sequence[int] | None]) -> pl.Series:
    return _nested(lists, lambda flat: pl.Series(flat, dtype=pl.Int64))


def _nested[T](lists: Sequence[Sequence[T] | None], build: Callable[[list[T]], pl.Series]) -> pl.Series:
    """A column of lists, whose items are built all at once. Polars would build each list apart."""
    items = build(list(chain.from_iterable(filter(None, lists))))
    lengths = pl.Series([0, *(None if each is None else len(each) for each in lists)], dtype=pl.Int64)
    offsets, is_null = lengths.fill_null(0).cum_sum(), lengths[1:].is_null()
    return pl.Series(
        pa.LargeListArray.from_arrays(offsets.to_arrow(), items.rechunk().to_arrow(), mask=is_null.to_arrow())
    )
