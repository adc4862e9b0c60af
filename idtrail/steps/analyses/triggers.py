"""Whether a region is due a refit. Only what is stored decides, so asking twice or late does no harm."""

import math
from datetime import timedelta

import polars as pl

from idtrail.digest import digest
from idtrail.modeling.spec import COARSER
from idtrail.settings import Settings
from idtrail.settings.studies import MAIN, Analysis
from idtrail.steps.analyses.job import ERASED, Job
from idtrail.store.fit_folders import REDACTED, read_table
from idtrail.store.manifest import Attempt
from idtrail.workspace import Workspace

_SAID = pl.selectors.by_name("record_id", "reported", "verified", "votes", "revised", require_all=False)


def settings_digest(
    settings: Settings, name: str, region: str, analysis: Analysis, description: dict[str, object]
) -> str:
    """Changes with what selects or models a region's records, and not with the records."""
    study = settings.studies[name]
    sections = [settings.regions[region], *(settings.covariates[each] for each in study.covariates)]
    return digest(
        [
            {key: value for key, value in description.items() if key != "data"},
            study.model_dump(include={"years", "target_group", "sites"})
            if analysis != MAIN
            else study.model_dump(exclude={"regions", "occupancy", "bias", "bias_absences", "sites"}),
            [section.model_dump() for section in sections],
        ]
    )


def is_due(workspace: Workspace, last: Attempt | None, now: Attempt, job: Job) -> tuple[bool, str]:
    """The verdict and its reason. There is no reason where nothing at all has changed."""
    if last is None:
        return True, "it had no fit"
    if not last.is_final:
        return True, "the last try was cut short"
    is_same = last.fingerprint == now.fingerprint
    if not is_same and last.settings != now.settings:
        return True, "its settings, classifier or modelling code changed"
    if not is_same and (last.failed or last.fit_id is None):
        return True, "its records changed since the last try"
    if last.fit_id is None:
        return False, ""

    if ((folder := workspace.fits / last.fit_id) / REDACTED).exists():
        return True, ERASED

    rules = workspace.settings.operations
    # With the same fingerprint there is nothing to compare, and a target group may have millions of records.
    before, after = (job.records.clear(),) * 2 if is_same else (read_table(folder, "records"), job.records)
    if verdicts := changed_verdicts(before, after):
        return True, f"experts' verdicts changed on {verdicts:,} of its records"
    shortfalls = []
    for what, count, share in (
        ("verifications", changed_verifications(before, after), rules.refit_verification_share),
        ("records", changed_records(before, after), rules.refit_record_share),
    ):
        if count >= (needed := max(math.ceil(share * len(job.records)), 1)):
            return True, f"{count:,} of its {what} changed"
        if count:
            shortfalls.append(f"{count:,} of its {what} changed, and {needed:,} call for a refit")
    if news := job.outside_news(folder):
        return True, news
    if not is_same and not shortfalls:
        return True, "its grid changed"
    # However old a fit is, the same inputs would only give it again.
    if is_same and news is None:
        return False, ""
    if (age := now.made_at - last.made_at) >= timedelta(days=rules.refit_days):
        return True, f"its fit was {age.days} days old"
    return False, "; ".join(shortfalls)


def changed_verifications(before: pl.DataFrame, after: pl.DataFrame) -> int:
    """How many fitted records are gone or differ in what was said of them, and how many new ones are corrections.

    Other new records arrive every night, and a change in one region shifts observers' experience in the rest.
    """
    is_correction = (pl.col("verified") != pl.col("reported")) & (pl.col("reported") != COARSER)
    telling = after.filter(pl.col("record_id").is_in(before["record_id"].implode()) | is_correction)
    return changed_records(before.select(_SAID), telling.select(_SAID))


def changed_verdicts(before: pl.DataFrame, after: pl.DataFrame) -> int:
    """An expert's hour should not wait for others' changes to add up."""
    return changed_records(*(each.filter("expert").select("record_id", "verified") for each in (before, after)))


def changed_records(before: pl.DataFrame, after: pl.DataFrame) -> int:
    """How many records are new, gone, or different in anything that the model reads."""
    both = pl.concat([before, after], how="diagonal_relaxed")
    return both.filter(both.is_unique())["record_id"].n_unique()
