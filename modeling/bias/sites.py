"""A table's records or visits, as the rows that a model is fitted to."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from idtrail.errors import InputError, TooFewRecordsError
from idtrail.modeling.bias.covariates import Covariates, as_labels
from idtrail.modeling.bias.days import as_days
from idtrail.modeling.bias.places import Flags, Floats, Ints, Places, locate
from idtrail.modeling.bias.spec import MapSpec
from idtrail.modeling.bias.thinning import group_codes
from idtrail.modeling.columns import as_flags, as_numbers, as_text, refuse_values, require_column
from idtrail.tabular.tables import plain

FEWEST_OF_A_KIND = 2
# A site with more records than this counts as if it had this many, in the same proportions.
_MOST_RECORDS = 20


@dataclass(frozen=True)
class Sites:
    """`row` is each one's first row in the table. `effort` has a column for its visits, its day, both or neither.

    `records` has two columns: how many of a presence-only site's records are of the species, and how many are not.
    """

    row: Ints
    places: Places
    values: Floats
    present: Floats
    weight: Floats
    effort: Floats
    records: Floats

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, rows: Ints | Flags) -> Sites:
        return Sites(**{name: column[rows] for name, column in vars(self).items()})


def read_sites(table: pl.DataFrame, spec: MapSpec, covariates: Covariates) -> tuple[Sites, dict[str, int]]:
    """The sites, and how many rows were left out for each reason."""
    effort = [_visits(table, spec)] if spec.visits or spec.per else []
    effort += [as_days(require_column(table, spec.day, "the day")).to_numpy()] if spec.day else []
    present = read_response(table, spec.response, spec.species)
    rows = Sites(
        np.arange(table.height),
        locate(table, spec.coordinates, spec.units),
        covariates.read(table, "the records"),
        present,
        _amounts(table, spec.weight, "the weight"),
        np.array(effort, dtype=float).reshape(len(effort), table.height).T,
        np.column_stack([present, 1 - present]),
    )
    if (response := require_column(table, spec.response, "the response").name) in rows.places.columns:
        raise InputError(f'"{response}" is the response, so it cannot be a coordinate too. Name the coordinates.')
    faults = {
        "no coordinates": ~rows.places.is_known,
        "the status absent": _is_absent(table) & (spec.is_presence_only and spec.species is not None),
        "no response": np.isnan(rows.present),
        **{f"no {name}": np.isnan(column) for name, column in zip(covariates.names, rows.values.T, strict=True)},
        "no weight": ~(rows.weight > 0),
        "no visits": ~(_visits(table, spec) > 0),
        "no day": np.isnan(rows.effort).any(axis=1),
    }
    if spec.fold:
        faults["no fold"] = as_text(require_column(table, spec.fold, "the fold")).is_null().to_numpy()
    is_sound, left_out = np.ones(table.height, dtype=bool), {}
    for reason, is_faulty in faults.items():
        if count := int((is_faulty & is_sound).sum()):
            left_out[reason] = count
        is_sound &= ~is_faulty
    sites = rows[is_sound]
    if len(sites) and (spec.is_presence_only or spec.per):
        names = group_codes(table, spec.response) if spec.species else rows.row
        sites = _combined(sites, group_codes(table, spec.per)[is_sound], names[is_sound], spec)
    _check_enough(sites, spec, left_out)
    return sites, left_out


def read_response(table: pl.DataFrame, name: str, species: str | None = None) -> Floats:
    """Each row's chance of being a presence, NaN where empty."""
    column = require_column(table, name, "the response")
    if species is not None:
        is_species = as_labels(column) == as_labels(pl.Series([species]))
        if not is_species.any():
            common = ", ".join(as_text(column).drop_nulls().alias("name").value_counts(sort=True)["name"].head(5))
            raise TooFewRecordsError(f'No row of column "{column.name}" is "{species}". Its commonest are: {common}.')
        return (is_species.cast(pl.Float64) * pl.Series(~_is_absent(table))).to_numpy()
    if column.dtype == pl.String and not as_text(column).cast(pl.Float64, strict=False).count():
        try:
            return np.where(as_text(column).is_null().to_numpy(), np.nan, as_flags(column).to_numpy())
        except InputError as error:
            raise InputError(f"{error} If these are names, say which is the species.") from error
    advice = "Give 1 and 0, counts, or probabilities from 0 to 1."
    values = as_numbers(column, advice)
    are_counts = (values == values.round()).all()
    refuse_values(values, (values < 0) | ((values > 1 + 1e-6) & (not are_counts)), advice)
    return values.clip(upper_bound=1).to_numpy()


def _is_absent(table: pl.DataFrame) -> Flags:
    """A GBIF download also names the species that a survey looked for and did not find."""
    status = next((name for name in table.columns if plain(name) == "occurrencestatus"), None)
    if status is None:
        return np.zeros(table.height, dtype=bool)
    return as_text(table[status]).str.to_lowercase().eq_missing("absent").to_numpy()


def _visits(table: pl.DataFrame, spec: MapSpec) -> Floats:
    return _amounts(table, spec.visits, "the number of visits")


def _amounts(table: pl.DataFrame, name: str | None, role: str) -> Floats:
    if name is None:
        return np.ones(table.height)
    advice = "Give zero or a positive number."
    values = as_numbers(require_column(table, name, role), advice)
    refuse_values(values, values < 0, advice)
    return values.to_numpy()


def _combined(rows: Sites, group: Ints, names: Ints, spec: MapSpec) -> Sites:
    """A row for each place and group. The species is there unless every one of its rows is something else.

    A name counts once among a site's records, however often it was recorded there.
    """
    # Records of one place with other covariates, as from another year, are another site.
    values = {str(at): column for at, column in enumerate(rows.values.T) if spec.is_presence_only}
    keys = {"site": rows.places.sites()[1], "group": group, **values}
    effort = dict(zip(["visits"] * bool(spec.per) + ["day"] * bool(spec.day), rows.effort.T, strict=True))
    sums = {"visits": pl.col("visits").sum(), "day": pl.col("day").median()}
    table = (
        pl.DataFrame({**keys, **effort, "name": names, "present": rows.present, "weight": rows.weight})
        .with_row_index("first")
        .with_columns(is_new=pl.struct(*keys, "name").is_first_distinct(), log_absent=(-pl.col("present")).log1p())
        .group_by(*keys, maintain_order=True)
        .agg(
            pl.col("first").first(),
            pl.col("weight").mean(),
            pl.col("log_absent").sum(),
            *(sums[name] for name in effort),
            own=(pl.col("present") * pl.col("is_new")).sum(),
            others=((1 - pl.col("present")) * pl.col("is_new")).sum(),
        )
    )
    records = table.select("own", "others").to_numpy()
    return replace(
        rows[table["first"].to_numpy().astype(np.int64)],
        present=0 - np.expm1(table["log_absent"].to_numpy()),
        weight=table["weight"].to_numpy(),
        effort=np.array([table[name].to_numpy() for name in effort]).reshape(len(effort), table.height).T,
        records=records * np.minimum(1, _MOST_RECORDS / records.sum(axis=1, keepdims=True)),
    )


def _check_enough(sites: Sites, spec: MapSpec, left_out: dict[str, int]) -> None:
    dropped = "".join(f" Rows with {reason}: {count:,}." for reason, count in left_out.items())
    kinds = {"presences": sites.present} | ({} if spec.is_presence_only else {"absences": 1 - sites.present})
    for kind, amounts in kinds.items():
        places = len(sites.places[amounts > 0].sites()[0])
        if min(amounts.sum().round(), places) < FEWEST_OF_A_KIND:
            advice = "Add records, or widen the area." if kind == "presences" else "Are the records presence-only?"
            raise TooFewRecordsError(
                f"A model needs {kind} at {FEWEST_OF_A_KIND} places or more, and there are "
                f"{min(amounts.sum().round(), places):.0f}.{dropped} {advice}"
            )
