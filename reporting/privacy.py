"""The published tables as they may leave the centre: no people, and nothing that gives a sensitive point away."""

from dataclasses import dataclass, replace

from idtrail.errors import InputError
from idtrail.reporting.database import Database, ask, link, rows

# Files' names and messages may name people, and the list itself is the centre's business.
INTERNAL_TABLES = frozenset({"rejected_rows", "sensitive_names", "sources", "status"})
# All that is told of a sensitive record beside its coarse place. A column that is added later is withheld.
_HARMLESS = frozenset(
    {
        *("reported_taxon_id", "reported_name", "reported_rank", "accepted_taxon_id", "accepted_name", "accepted_rank"),
        *("shown_name", "expert_name", "outcome", "expert_outcome", "taxon_id", "community_taxon_id"),
        *("checklist_key", "gbif_taxon_key", "gbif_name", "gbif_rank", "kingdom", "class", "family"),
        *("year", "country_code", "dataset_key", "licence", "quality_grade", "basis_of_record"),
        *("is_captive", "is_present", "is_sensitive", "has_history"),
    }
)
# Results that may be told of a sensitive state. Any others could place it more closely than a coarse cell does.
_PLACELESS = ("confusion_probabilities", "parameters")
# Tables whose points owe nothing to any record.
_FIXED_POINTS = ("bias_maps",)
_NAME_COLUMNS = ("name", "state", "reported_name", "actual_name", "present_name", "alternative_name", "expert_name")
_DENOMINATORS = {"rates_by_report": "reported_name", "rates_by_truth": "actual_name"}
_CHANCES = {
    **dict.fromkeys(("state_probabilities", "second_opinions"), ("state", "probability")),
    "study_scores": ("state", "score"),
    "scores": ("name", "score"),
}
_SLIGHT = 0.01
_METRES_A_DEGREE = 111_200


@dataclass(frozen=True)
class PublicTable:
    """SQL for each part of a query that gives a table's rows as `t`, and those of `verifications` as `v`."""

    source: str
    columns: dict[str, str]
    is_withheld: str = "false"
    is_coarsened: str = "false"
    is_of_records: bool = False


def whole_table(db: Database, table: str) -> PublicTable:
    """Every column and row, with a link to each record for attribution."""
    columns = {name: f't."{name}"' for name in rows(db, f"from {table} limit 0").columns}
    key = (
        "t.record_id"
        if "record_id" in columns
        else "'inat:' || t.observation_id"
        if "observation_id" in columns
        else ""
    )
    if not key:
        return PublicTable(f"{table} as t", columns)
    if table == "verifications":
        # Its rows are their own records, and a join would hold them all.
        source, columns = "verifications as v", {name: f'v."{name}"' for name in columns}
    else:
        source = f"{table} as t left join verifications as v on v.record_id = {key}"
    return PublicTable(source, columns | {"link": link("v")}, is_of_records=True)


def public_table(db: Database, table: str, degrees: float) -> PublicTable:
    whole = whole_table(db, table)
    has_places = "latitude" in whole.columns and not whole.is_of_records and table not in _FIXED_POINTS
    if table in INTERNAL_TABLES or has_places:
        raise InputError(f"The table {table} is for use inside the centre. Add --internal to export it all the same.")
    # A pseudonym beside outcomes is a person's error rate, and a running count strings their records together.
    columns = {
        name: sql
        for name, sql in whole.columns.items()
        if not (whole.is_of_records and name.startswith(("observer", "identifier", "prior_", "experience")))
    }
    named = [f"coalesce({columns[name]} in (from sensitive_names), false)" for name in _NAME_COLUMNS if name in columns]
    names_one = " or ".join([*named, "false"])
    if not whole.is_of_records:
        if "state" in columns and table not in _PLACELESS:
            return replace(whole, is_withheld="t.state in (from sensitive_names)")
        if table not in _DENOMINATORS:
            return PublicTable(whole.source, {name: sql for name, sql in columns.items() if name != "stale_reason"})
        # A region may be as small as a reserve, and a denominator would give away a row that is missing from it.
        paired = "reported_name in (from sensitive_names) or actual_name in (from sensitive_names)"
        mixed_up = f"t.{_DENOMINATORS[table]} in (select {_DENOMINATORS[table]} from {table} where {paired})"
        return PublicTable(whole.source, columns, is_withheld=f"t.region != 'all' and {mixed_up}")
    # Of a record that has gone, or an absence, nothing says that it is safe.
    is_sensitive = "coalesce(v.is_sensitive, true)"
    if table in _CHANCES:
        # A record's other chances would give the missing one away.
        name, chance = _CHANCES[table]
        likely = f"select record_id from {table} where {name} in (from sensitive_names) and {chance} > {_SLIGHT}"
        names_one += f" or t.record_id in ({likely})"
    if "latitude" not in columns:
        return PublicTable(whole.source, columns, is_withheld=f"{is_sensitive} or {names_one}", is_of_records=True)
    half_diagonal_m = round(degrees * _METRES_A_DEGREE / 2**0.5)
    uncertainty_m = f"coalesce(round({columns['coordinate_uncertainty_m']}, -4), 0)"
    coarse = {
        "latitude": cell_centre(columns["latitude"], degrees),
        "longitude": cell_centre(columns["longitude"], degrees),
        "coordinate_uncertainty_m": f"{half_diagonal_m} + {uncertainty_m}",
        "is_obscured": "true",
    }
    columns = {
        name: sql if name in _HARMLESS else f"if({is_sensitive}, {coarse.get(name, 'null')}, {sql})"
        for name, sql in columns.items()
    }
    return PublicTable(whole.source, columns, is_coarsened=is_sensitive, is_of_records=True)


def unmet_names(db: Database, names: list[str]) -> list[str]:
    """Those that no stored taxon or record goes by: vernacular names, synonyms, and species not recorded yet."""
    return ask(db, "unmet_names", names=names)["name"].to_list() if names else []


def cell_centre(coordinate: str, degrees: float) -> str:
    """SQL for the centre of the coarse cell that a longitude or latitude lies in."""
    return f"round((floor({coordinate} / {degrees}::double) + 0.5) * {degrees}::double, 6)"
