"""The kinds of fact that are stored, each with its columns and the key that its versions share."""

from typing import Any

import polars as pl

from idtrail.store.history import HISTORY
from idtrail.store.kind import TIME, Kind

PSEUDONYM = pl.UInt64
INATURALIST_DATASET = "50c9509d-22c7-4a22-a47d-8c48425ef4a7"
LICENCES = ("cc0", "cc-by", "cc-by-nc", "cc-by-sa", "cc-by-nd", "cc-by-nc-sa", "cc-by-nc-nd")
HIGHER_RANKS = ("kingdom", "phylum", "class", "order", "family", "genus")


IDENTIFICATION: dict[str, Any] = {
    "identification_id": pl.Int64,
    "identifier": PSEUDONYM,
    "taxon_id": pl.Int64,
    "created_at": TIME,
    "is_current": pl.Boolean,
    "is_hidden": pl.Boolean,
    "is_taxon_change": pl.Boolean,
    "is_from_suggestion": pl.Boolean,
    "disagreement": pl.Boolean,
}
PHOTO: dict[str, Any] = {"photo_id": pl.Int64, "url": pl.String, "licence": pl.String}
_PROVENANCE: dict[str, Any] = {"updated_at": TIME, "fetched_at": TIME, "is_imported": pl.Boolean}
_POINT: dict[str, Any] = {
    "latitude": pl.Float64,
    "longitude": pl.Float64,
    "coordinate_uncertainty_m": pl.Float64,
    "is_obscured": pl.Boolean,
    "country_code": pl.String,
}

# A version holds its whole history, so that erasing a person or a point rewrites one kind of batch.
OBSERVATIONS = Kind(
    "observations",
    key=("observation_id",),
    columns={
        "observation_id": pl.Int64,
        **_PROVENANCE,
        "observer": PSEUDONYM,
        "created_at": TIME,
        "observed_on": pl.Date,
        **_POINT,
        "place_ids": pl.List(pl.Int64),
        "is_captive": pl.Boolean,
        "quality_grade": pl.String,
        "licence": pl.String,
        "taxon_id": pl.Int64,
        "community_taxon_id": pl.Int64,
        "is_community_computed": pl.Boolean,
        "photos": pl.List(pl.Struct(PHOTO)),
        # Null where the source carries no history, empty where nobody has identified the record.
        "identifications": pl.List(pl.Struct(IDENTIFICATION)),
    },
    hash_as={
        "observer": "null",
        "identifications": "[struct_update(i, identifier := 0) for i in identifications]",
    },
)

# A taxon has no time of its own. `updated_at` is that of the latest record it was embedded in.
TAXA = Kind(
    "taxa",
    key=("taxon_id",),
    columns={
        "taxon_id": pl.Int64,
        **_PROVENANCE,
        "name": pl.String,
        "rank": pl.String,
        "rank_level": pl.Float64,
        "is_active": pl.Boolean,
        # From the root down, without the taxon itself. Null where the source gives only a name.
        "ancestor_ids": pl.List(pl.Int64),
        "successor_ids": pl.List(pl.Int64),
        "higher_names": pl.List(pl.String),
    },
    newest_first="ancestor_ids is null, coalesce(fetched_at, updated_at) desc nulls last, is_active",
    provenance=tuple(_PROVENANCE),
)

# `updated_at` is GBIF's lastInterpreted, the one time that every download format has.
OCCURRENCES = Kind(
    "occurrences",
    key=("record_id", "gbif_id"),
    columns={
        "record_id": pl.String,
        **_PROVENANCE,
        "gbif_id": pl.Int64,
        "dataset_key": pl.String,
        # Outside iNaturalist's dataset, where it is the observation id.
        "catalog_number": pl.String,
        "observation_id": pl.Int64,
        "observer": PSEUDONYM,
        "event_start": pl.Date,
        "event_end": pl.Date,
        "date_precision": pl.String,
        **_POINT,
        "is_present": pl.Boolean,
        "basis_of_record": pl.String,
        "licence": pl.String,
        "checklist_key": pl.String,
        "gbif_taxon_key": pl.String,
        "gbif_rank": pl.String,
        **dict.fromkeys((*HIGHER_RANKS, "species"), pl.String),
        "inaturalist_taxon_id": pl.Int64,
        "inaturalist_name": pl.String,
        # What the publisher called the species, where GBIF calls it something else.
        "published_species": pl.String,
    },
    hash_as={"observer": "null"},
    restamped=("updated_at",),
    newest_first="updated_at desc nulls last, fetched_at desc nulls last, is_present desc",
)

# `updated_at` is when the file was last saved.
REPORTS = Kind(
    "reports",
    key=("gbif_id", "observation_id"),
    columns={
        "gbif_id": pl.Int64,
        "observation_id": pl.Int64,
        **_PROVENANCE,
        "reported_name": pl.String,
        "verified_name": pl.String,
    },
)

# A null name withdraws earlier verdicts. `updated_at` is when the file was last saved.
VERDICTS = Kind(
    "verdicts",
    key=("record_id",),
    columns={
        "record_id": pl.String,
        "observation_id": pl.Int64,
        # Only where `record_id` is made from it.
        "gbif_id": pl.Int64,
        **_PROVENANCE,
        "name": pl.String,
        "present_name": pl.String,
        "is_audit": pl.Boolean,
    },
)

_CLASSIFIER: dict[str, Any] = {"classifier": pl.String, "classifier_version": pl.String}
_SCORE_LIST = pl.List(pl.Struct({"name": pl.String, "score": pl.Float64}))

# All that one classifier says of one record. `updated_at` is when the file was last saved.
SCORES = Kind(
    "scores",
    key=(*_CLASSIFIER, "gbif_id", "observation_id"),
    columns={
        **_CLASSIFIER,
        "gbif_id": pl.Int64,
        "observation_id": pl.Int64,
        **_PROVENANCE,
        "scores": _SCORE_LIST,
        "was_trained_on": pl.Boolean,
    },
)

# What a study's head says of a record. A row with no scores withdraws the earlier ones.
PHOTO_SCORES = Kind(
    "photo_scores",
    key=("study", "observation_id"),
    columns={
        "study": pl.String,
        "observation_id": pl.Int64,
        "scored_at": TIME,
        **_CLASSIFIER,
        "fold": pl.Int64,
        "photo_ids": pl.List(pl.Int64),
        "scores": _SCORE_LIST,
    },
    newest_first="scored_at desc",
    keeps_versions=False,
)

# One training of a study's heads. `recipe` is the fingerprint of all that must stay the same for them to be used.
HEADS = Kind(
    "heads",
    columns={
        "study": pl.String,
        **_CLASSIFIER,
        "trained_at": TIME,
        "recipe": pl.String,
        "parameters": pl.Binary,
        "trained_on": pl.List(pl.Struct({"observation_id": pl.Int64, "fold": pl.Int64})),
        "unlearnt_states": pl.List(pl.String),
        **dict.fromkeys(("accuracy", "log_loss", "calibration_error"), pl.Float64),
    },
)

# Which items a service lists for a search of ours (a scope), so that one that leaves is noticed.
LISTINGS = Kind(
    "listings",
    key=("scope", "item_id"),
    columns={
        "scope": pl.String,
        "item_id": pl.Int64,
        "fetched_at": TIME,
        "observation_id": pl.Int64,
        "is_listed": pl.Boolean,
    },
    newest_first="fetched_at desc",
    keeps_versions=False,
)

DELETIONS = Kind(
    "deletions",
    key=("observation_id",),
    columns={"observation_id": pl.Int64, "fetched_at": TIME, "is_deleted": pl.Boolean},
    newest_first="fetched_at desc",
)

# Answers about names and places, as JSON, so that each question is asked once.
LOOKUPS = Kind(
    "lookups",
    key=("question",),
    columns={"question": pl.String, "fetched_at": TIME, "answer": pl.String},
    newest_first="fetched_at desc",
)

# A null title says that GBIF's registry has none.
DATASETS = Kind(
    "datasets",
    key=("dataset_key",),
    columns={"dataset_key": pl.String, "fetched_at": TIME, "title": pl.String},
    newest_first="fetched_at desc nulls last",
)

SOURCES = Kind(
    "sources",
    columns={
        "source_id": pl.String,
        "name": pl.String,
        "format": pl.String,
        "stored_at": TIME,
        "rows_read": pl.Int64,
        "rows_kept": pl.Int64,
        "rows_rejected": pl.Int64,
        "doi": pl.String,
    },
)

REJECTED_ROWS = Kind(
    "rejected_rows",
    columns={"source_id": pl.String, "row_number": pl.Int64, "stated_id": pl.String, "reason": pl.String},
)

CHANGES = Kind(
    "changes",
    columns={
        "refresh": pl.Int32,
        "refreshed_at": TIME,
        "record_id": pl.String,
        "change": pl.String,
        "before": pl.String,
        "after": pl.String,
    },
    is_linked=False,
)

# The keyed marks that erased people and their records leave.
TOMBSTONES = Kind("tombstones", columns={"space": pl.String, "mark": pl.Int64})

KINDS = {
    kind.name: kind
    for kind in (
        OBSERVATIONS,
        TAXA,
        OCCURRENCES,
        REPORTS,
        VERDICTS,
        SCORES,
        PHOTO_SCORES,
        HEADS,
        LISTINGS,
        DELETIONS,
        LOOKUPS,
        DATASETS,
        SOURCES,
        REJECTED_ROWS,
        CHANGES,
        TOMBSTONES,
        *HISTORY,
    )
}
