"""Scoring the photos of each study's records: fetch, embed, then each study's heads."""

from concurrent.futures import Executor
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

import polars as pl

from idtrail.errors import IdtrailError
from idtrail.ingest.pulling.budget import BudgetSpentError
from idtrail.ingest.vision import EXTRA_MODULES
from idtrail.ingest.vision.cache import PhotoCache, photo_cache
from idtrail.ingest.vision.checkpoint import Backbone, find_backbone
from idtrail.ingest.vision.photos import fetch_photos, with_addresses
from idtrail.steps.querying import query
from idtrail.workspace import Workspace

# Young records are scored, since they are the ones to review, but no head is trained on them.
_PHOTOS = """
    select distinct study, observation_id, photo_id, url, photos.licence, observer is null as has_no_fold
    from study_records
    join verifications using (record_id)
    join photos using (observation_id)
    where coalesce(left_out, 'too_young') = 'too_young' and photo_id is not null
    order by observation_id, photo_id, study
"""


@dataclass
class Scored:
    lines: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def score(
    workspace: Workspace | str | Path = ".",
    executor: Executor | None = None,
    *,
    offline: bool = False,
    retrain: bool = False,
) -> Scored:
    """Score the published records and commit the scores. `publish` then shows them.

    `executor` embeds the photos, and may be on other machines. `offline` uses no network, as `run --no-pull`
    promises. `retrain` trains new heads before they are due.
    """
    workspace = Workspace.open(workspace)
    if not (workspace.settings.studies and workspace.settings.scoring.enabled):
        return Scored()
    if reason := why_off(workspace):
        return Scored([reason])
    scored = Scored()
    try:
        with workspace.lock("score"), photo_cache(workspace.cache) as cache:
            _score(workspace, cache, executor, scored, offline=offline, retrain=retrain)
    except IdtrailError as error:
        scored.problems.append(str(error))
    return scored


def why_off(workspace: Workspace) -> str | None:
    if not workspace.settings.scoring.enabled:
        return "Photo scoring is off: idtrail.toml has `enabled = false` under [scoring]."
    if not all(map(find_spec, EXTRA_MODULES)):
        return 'Photo scoring is off: it needs the vision extra (pip install ".[vision]" in a clone).'
    if not workspace.settings.studies:
        return "There is no study whose photos could be scored. Add one to idtrail.toml."
    return None


def _score(
    workspace: Workspace, cache: PhotoCache, executor: Executor | None, scored: Scored, *, offline: bool, retrain: bool
) -> None:
    from idtrail.steps.study_heads import StudyHeads

    settings = workspace.settings
    photos = _needed_photos(workspace)
    _erase_withdrawn(workspace, cache)
    wanted = photos.filter(pl.col("skipped").is_null()).unique("photo_id", maintain_order=True)
    backbone, fetched, embedded = None, 0, 0
    # The backbone comes first, so that a wrong name is told before hours of fetching.
    if len(wanted) and (not offline or len(_usable(wanted, cache))):
        backbone = find_backbone(settings.scoring.backbone, workspace.root, offline=offline)
        if not offline:
            fetched = _fetch(workspace, wanted, cache, scored)
        embedded = _embed(workspace, wanted, cache, backbone, executor)

    photos = photos.join(cache.tried(), on="photo_id", how="left", maintain_order="left").with_columns(
        skipped=pl.coalesce("skipped", "fault", pl.when(pl.col("is_due").is_null()).then(pl.lit("not fetched yet")))
    )
    scored.lines.append(_account(photos.unique("photo_id"), fetched, embedded))
    for name in settings.studies:
        heads = StudyHeads(workspace, name, photos.filter(study=name), cache)
        scored.lines += heads.score(backbone, retrain=retrain)


def _needed_photos(workspace: Workspace) -> pl.DataFrame:
    """Each study's photos, with the reason that any is `skipped`."""
    photos = with_addresses(query(_PHOTOS, workspace), workspace.settings)
    photos = photos.with_columns(
        pl.col("skipped").fill_null(pl.when("has_no_fold").then(pl.lit("of an unknown observer")))
    )
    turn = pl.col("skipped").is_null().cum_sum().over("study", "observation_id")
    is_surplus = turn > workspace.settings.scoring.photos_per_record
    return photos.with_columns(pl.col("skipped").fill_null(pl.when(is_surplus).then(pl.lit("past photos_per_record"))))


def _erase_withdrawn(workspace: Workspace, cache: PhotoCache) -> None:
    """A photo that was deleted upstream, or whose owner took its licence back, is not kept."""
    if len(tried := cache.tried()):
        sql = "select photo_id from photos where licence is not null or ?"
        allowed = query(sql, workspace, [workspace.settings.scoring.use_reserved_photos])
        cache.remove(tried.join(allowed, on="photo_id", how="anti")["photo_id"])


def _usable(photos: pl.DataFrame, cache: PhotoCache) -> pl.DataFrame:
    return photos.join(cache.tried().filter(pl.col("fault").is_null()), on="photo_id", how="semi")


def _fetch(workspace: Workspace, wanted: pl.DataFrame, cache: PhotoCache, scored: Scored) -> int:
    """Return how many arrived. Trouble ends the fetching, and what is here is still scored."""
    due = (
        wanted.join(cache.tried(), on="photo_id", how="left")
        .filter(pl.col("is_due").fill_null(True))
        # Where only some can be fetched, the choice has nothing to do with a record's age or outcome.
        .sort("is_due", pl.col("observation_id").hash(), "photo_id")
        .head(workspace.settings.scoring.photos_per_run)
    )
    try:
        fetch_photos(due, cache, workspace.settings, workspace.store / "media")
    except BudgetSpentError as spent:
        scored.lines.append(str(spent))
    except IdtrailError as error:
        scored.problems.append(str(error))
    return len(_usable(due, cache))


def _embed(
    workspace: Workspace, wanted: pl.DataFrame, cache: PhotoCache, backbone: Backbone, executor: Executor | None
) -> int:
    new = sorted(set(_usable(wanted, cache)["photo_id"]) - cache.embedded(backbone.fingerprint))
    if new:
        from idtrail.ingest.vision.embedding import embed_photos

        embed_photos(new, cache, backbone, workspace.settings.scoring.device, executor)
    return len(cache.embedded(backbone.fingerprint).intersection(new))


def _account(photos: pl.DataFrame, fetched: int, embedded: int) -> str:
    reasons = photos["skipped"].drop_nulls().value_counts().sort("count", "skipped", descending=[True, False])
    skipped = ", ".join(f"{count:,} {reason}" for reason, count in reasons.iter_rows())
    usable = photos["skipped"].null_count()
    line = f"Photos: {usable:,} in use" + (f", {fetched:,} fetched and {embedded:,} embedded now" if usable else "")
    return line + (f". Skipped: {skipped}." if skipped else ".")
