"""The website's export of observations, with whichever columns were picked. It holds no histories.

Its columns are also those of the observations in a site export.
"""

from collections.abc import Iterator

import polars as pl

from idtrail.errors import InputError
from idtrail.ingest.intake import Intake, point_faults, unreadable
from idtrail.ingest.licences import licence_codes
from idtrail.ingest.pulling.countries import country_code
from idtrail.store.kinds import HIGHER_RANKS, OBSERVATIONS, TAXA
from idtrail.tabular import cells
from idtrail.tabular.tables import Table

_LINEAGE = [f"taxon_{rank}_name" for rank in (*HIGHER_RANKS, "species")]
_TIMES = ["observed_on", "created_at", "updated_at"]
# The private_* columns are never read.
_COLUMNS = [
    *[
        "id",
        "url",
        "user_id",
        "user_login",
        "quality_grade",
        "license",
        "captive_cultivated",
        "time_observed_at",
    ],
    *["latitude", "longitude", "positional_accuracy", "public_positional_accuracy", "place_country_name"],
    *["coordinates_obscured", "geoprivacy", "taxon_geoprivacy", "taxon_id", "scientific_name"],
    *_TIMES,
    *_LINEAGE,
]
# Names that no other table of ids is likely to have.
_MARKS = [
    *[
        "observed_on",
        "observed_on_string",
        "time_observed_at",
        "quality_grade",
        "user_login",
        "species_guess",
    ],
    *[
        "iconic_taxon_name",
        "captive_cultivated",
        "coordinates_obscured",
        "positional_accuracy",
        "place_guess",
    ],
]


def is_export(table: Table) -> bool:
    return any(map(table.has, _MARKS)) or table.has("id", "scientific_name", "taxon_id")


def read_export(table: Table, intake: Intake) -> None:
    intake.format = "iNaturalist website export"
    for rows in export_chunks(table, intake):
        intake.store(TAXA, _named_taxa(rows))
        intake.keep(OBSERVATIONS, stored_columns(rows))


def stored_columns(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.select(name for name in rows.columns if name in OBSERVATIONS.columns)


def export_chunks(table: Table, intake: Intake) -> Iterator[pl.DataFrame]:
    """Sound rows, with the columns of `OBSERVATIONS` beside the cells that they were read from."""
    if table.has("observation_uuid", "observer_id"):
        raise InputError(
            f"{table.source} is from iNaturalist's open data, which has neither observation ids nor histories. "
            "Use a website export, a GBIF download or `idtrail run`."
        )
    if not (table.has("id") or table.has("url")):
        raise InputError(
            f"{table.source} looks like an iNaturalist export, but has no id or url column. Export it with id."
        )
    calendar = cells.Calendar(table.source)
    # `positional_accuracy` stays small when a point is obscured, so it is believed only of points known not to be.
    tells_obscured = table.has("coordinates_obscured") or table.has("geoprivacy", "taxon_geoprivacy")

    def cell(name: str) -> pl.Expr:
        return pl.col(f"${name}")

    for chunk in table.chunks({f"${name}": table.find(name) for name in _COLUMNS}):
        calendar.learn(*(chunk[f"${name}"] for name in [*_TIMES, "time_observed_at"]))
        times = {name: calendar.times(chunk[f"${name}"].alias(name)) for name in _TIMES}
        is_hidden = [
            cell(name).str.to_lowercase().is_in(["obscured", "private"]) for name in ("geoprivacy", "taxon_geoprivacy")
        ]
        is_obscured = pl.coalesce(
            cells.flag(cell("coordinates_obscured")), pl.when(pl.any_horizontal(is_hidden)).then(True)
        )
        user_ids = chunk.select(cells.identifier(cell("user_id"))).to_series()
        countries = {name: country_code(name) for name in chunk["$place_country_name"].drop_nulls().unique()}
        rows = chunk.with_columns(
            observation_id=cells.identifier(pl.coalesce(cell("id"), cell("url").str.extract(r"/observations/(\d+)"))),
            observer=intake.pseudonyms.of_user_ids(user_ids).fill_null(
                intake.pseudonyms.of_names(chunk["$user_login"])
            ),
            observed_on=times["observed_on"].dt.date(),
            created_at=times["created_at"],
            updated_at=times["updated_at"],
            latitude=cells.number(cell("latitude")),
            longitude=cells.number(cell("longitude")),
            coordinate_uncertainty_m=cells.whole_number(
                pl.coalesce(
                    cell("public_positional_accuracy"),
                    pl.when(is_obscured.ne_missing(True) & tells_obscured).then(cell("positional_accuracy")),
                )
            ),
            is_obscured=is_obscured,
            country_code=cell("place_country_name").replace_strict(countries, default=None, return_dtype=pl.String),
            is_captive=cells.flag(cell("captive_cultivated")),
            quality_grade=cell("quality_grade").str.to_lowercase().str.replace(" ", "_"),
            # Empty where the export says that all rights are reserved, and null where it has no such column.
            licence=licence_codes(chunk["$license"]).fill_null(pl.lit("" if table.has("license") else None)),
            taxon_id=cells.identifier(cell("taxon_id")),
        )
        faults = {
            "has no readable observation id": pl.col("observation_id").is_null(),
            **point_faults("$latitude", "$longitude"),
            "has a coordinates_obscured or captive_cultivated that is neither true nor false": pl.any_horizontal(
                unreadable("$coordinates_obscured", "is_obscured"), unreadable("$captive_cultivated", "is_captive")
            ),
            **{f"has no readable date in {name}": unreadable(f"${name}", name) for name in _TIMES},
        }
        yield intake.sift(rows, faults, cell("id"))
    intake.reject_malformed(table)


def _named_taxa(rows: pl.DataFrame) -> pl.DataFrame:
    """Taxa known by id and name alone. Only the shape of a name tells its rank."""
    name = pl.col("$scientific_name").str.replace_all(r"\s+", " ")
    is_species, is_below = name.str.contains(r"^\S+ [a-z-]+$"), name.str.contains(r"^\S+ [a-z-]+ [a-z-]{2,}$")
    return (
        rows.drop_nulls(["taxon_id", "$scientific_name"])
        .sort("updated_at")
        .unique("taxon_id", keep="last")
        .select(
            "taxon_id",
            "updated_at",
            name=name,
            rank=pl.when(is_species).then(pl.lit("species")),
            rank_level=pl.when(is_species).then(10).when(is_below).then(5),
            is_active=True,
            higher_names=pl.concat_list(f"${column}" for column in _LINEAGE).list.drop_nulls(),
        )
    )
