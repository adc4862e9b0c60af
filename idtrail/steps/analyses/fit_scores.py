"""What a study's fit knows of classifiers: one classifier's scores, and the folds that its own heads keep to."""

import polars as pl

from idtrail import modeling
from idtrail.errors import SettingsError
from idtrail.modeling.spec import OTHER
from idtrail.settings.section import suggest
from idtrail.settings.studies import Study
from idtrail.steps.querying import query
from idtrail.workspace import Workspace

FOLDS = 5

# The best is the one that can teach the model most: it has scored the most records that it was not trained on.
_CANDIDATES = """
    with counts as (
        select
            classifier,
            classifier_version,
            count(distinct record_id) filter (was_trained_on is not true) as unseen,
            count(distinct record_id) as records
        from study_scores join study_records using (study, record_id)
        where study = ? and region = ? and left_out is null
        group by all
    ),
    ages as (select classifier, classifier_version, max(scored_at) as scored_at from scores group by all)
    select classifier as name, classifier_version as version
    from counts join ages using (classifier, classifier_version)
    order by unseen desc, records desc, scored_at desc, name, version desc
"""


def observer_folds(records: pl.DataFrame, study: Study) -> pl.Series:
    """Null where the observer is unknown."""
    return modeling.folds_by(records, "observer", FOLDS, study.seed).alias("fold")


def choose_classifier(workspace: Workspace, name: str, region: str) -> dict[str, str] | None:
    """The name and version whose scores a region's fit uses. None if there are none for its records."""
    study = workspace.settings.studies[name]
    candidates = query(_CANDIDATES, workspace, [name, region])
    if study.classifier:
        _check_is_known(workspace, name, study.classifier)
        candidates = candidates.filter(name=study.classifier)
    if study.classifier_version:
        candidates = candidates.filter(version=study.classifier_version)
    return candidates.row(0, named=True) if len(candidates) else None


def with_scores(
    records: pl.DataFrame, workspace: Workspace, name: str, classifier: dict[str, str] | None
) -> pl.DataFrame:
    """Add `score_<state>` for each state and `other`, null where there is no score, and `score_trained`."""
    scores = query(
        "from study_scores where study = ? and classifier = ? and classifier_version = ?",
        workspace,
        [name, *(classifier.values() if classifier else (None, None))],
    )
    wide = scores.group_by("record_id").agg(
        *(
            pl.col("score").filter(state=state).first().alias(f"score_{state.replace(' ', '_')}")
            for state in [*sorted(workspace.settings.studies[name].states), OTHER]
        ),
        score_trained=pl.col("was_trained_on").any(),
    )
    joined = records.join(wide, on="record_id", how="left", maintain_order="left")
    return joined.with_columns(pl.col("score_trained").fill_null(False))


def _check_is_known(workspace: Workspace, name: str, classifier: str) -> None:
    """A misspelt name would quietly give a fit without scores. The backbone may just not have scored yet."""
    known = query("select distinct classifier, classifier_version from scores order by all", workspace)
    names = [*known["classifier"].unique(maintain_order=True), workspace.settings.scoring.backbone]
    if classifier not in names:
        raise SettingsError(
            f'studies.{name}.classifier: there are no scores of "{classifier}" ({suggest(classifier, names)}).'
        )
    version = workspace.settings.studies[name].classifier_version
    versions = known.filter(classifier=classifier)["classifier_version"].to_list()
    if version and version not in versions:
        raise SettingsError(
            f'studies.{name}.classifier_version: "{classifier}" has no scores of version "{version}" '
            f"({suggest(version, versions)})."
        )
