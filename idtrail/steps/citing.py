"""A citation, GBIF's counts by dataset, and a manifest of all that made the published fits."""

from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec

from idtrail.errors import InputError
from idtrail.files import replacing
from idtrail.modeling.version import NUMERICAL_LIBRARIES
from idtrail.reporting.citation import Citation, cite_fits, cite_workspace
from idtrail.reporting.database import Database, rows
from idtrail.steps.outputs import up_to_date
from idtrail.workspace import Workspace

_FITS = """
    select fit_id from fits
    where is_published and study = coalesce($study, study) and region = coalesce($region, region)
    order by study, region
"""


def cite(
    workspace: Workspace | str | Path = ".",
    out: str | Path | None = None,
    *,
    study: str | None = None,
    region: str | None = None,
) -> Citation:
    """Of the published fits of a study or region, or with neither of the whole workspace.

    The folder `out` gets `citation.txt`, `datasets.csv` and `manifest.json`.
    """
    with up_to_date(workspace, study, region) as (opened, db):
        fit_ids, is_simulated = (
            rows(db, _FITS, study=study, region=region)["fit_id"].to_list(),
            opened.settings.simulated,
        )
        if not (study or region):
            citation = cite_workspace(db, is_simulated=is_simulated)
        elif fit_ids:
            citation = cite_fits(db, fit_ids, is_simulated=is_simulated)
        else:
            raise InputError("No fit is published there yet. `idtrail status` says why.")
        if out is not None:
            files = {
                "citation.txt": "".join(f"{line}\n" for line in citation.lines + citation.credits).encode(),
                # GBIF's form takes a dataset key and a count on each line, with no heading.
                "datasets.csv": citation.gbif_datasets.drop("title").write_csv(include_header=False).encode(),
                "manifest.json": msgspec.json.format(msgspec.json.encode(_manifest(opened, db, fit_ids))),
            }
            Path(out).mkdir(parents=True, exist_ok=True)
            for name, content in files.items():
                with replacing(Path(out, name)) as partial:
                    partial.write_bytes(content)
    return citation


def _manifest(workspace: Workspace, db: Database, fit_ids: list[str]) -> dict[str, Any]:
    """It is meant to be passed on, so it has no contact address, imported file's name or sensitive list."""
    settings = workspace.settings.model_dump(mode="json", include={"regions", "covariates", "studies", "scoring"})
    for section, key in (("regions", "polygons"), ("covariates", "raster")):
        for each in settings[section].values():
            each[key] = each[key] and _without_secrets(each[key])
    settings["scoring"]["backbone"] = _without_secrets(settings["scoring"]["backbone"])
    return {
        "simulated": workspace.settings.simulated,
        "snapshot": workspace.manifest().database_id,
        "versions": {name: version(name) for name in ("idtrail", "duckdb", "polars", *NUMERICAL_LIBRARIES)},
        "settings": settings,
        "gbif_checklists": rows(db, "select distinct checklist_key from occurrences order by 1")
        .to_series()
        .drop_nulls()
        .to_list(),
        "sources": rows(db, "select * exclude (name) from sources order by stored_at").to_dicts(),
        "pulls": rows(db, "select study, region, pulled_at, rows_received from status").to_dicts(),
        "fits": [msgspec.json.decode((workspace.fits / each / "inputs.json").read_bytes()) for each in fit_ids],
    }


def _without_secrets(place: str) -> str:
    """An address may carry a login or a token, and a path outside the workspace the name of whoever owns it."""
    if "://" in place:
        parts = urlsplit(place)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    return Path(place).name if place.startswith(("/", "~", "..")) else place
