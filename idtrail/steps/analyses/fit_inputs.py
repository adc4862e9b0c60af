"""What a study's fit in one region is made from, read from the published tables."""

from dataclasses import dataclass

import polars as pl

from idtrail import modeling
from idtrail.digest import digest
from idtrail.ingest.geography.layers import locate
from idtrail.ingest.pulling.coverage import awaits_pull
from idtrail.modeling.spec import FUSED, POOLED, POOLED_MODELS
from idtrail.steps.analyses.fit_scores import choose_classifier, observer_folds, with_scores
from idtrail.steps.analyses.job import digests
from idtrail.steps.analyses.places import with_covariates
from idtrail.steps.querying import query
from idtrail.workspace import Workspace

_TESTIMONY = ", array_to_string(votes, '|') as votes, revised_label as revised, revised_alone"
_BORROWED = """(
    select distinct on (record_id) * from study_records
    anti join (from study_records where study = $1 and region = $2) using (record_id)
    where study = $1 and list_contains($3, region) and left_out is null
)"""


@dataclass(frozen=True)
class FitInputs:
    spec: modeling.ModelSpec
    records: pl.DataFrame
    grid: pl.DataFrame
    experience_cap: int
    # The records by GBIF dataset, for the citation. They have no bearing on the fit.
    datasets: pl.DataFrame
    # The name and version of the classifier whose scores the records have.
    classifier: dict[str, str] | None = None
    cross_validates: bool = False

    @property
    def description(self) -> dict[str, object]:
        """All that decides a fit, but for what it borrows."""
        return {
            "data": digests(records=self.records, grid=self.grid),
            "model": self.spec,
            "experience_cap": self.experience_cap,
            "cross_validates": self.cross_validates,
            "scores": self.classifier,
            "engine": modeling.engine_version(),
        }

    @property
    def fingerprint(self) -> str:
        return digest(self.description)


def fit_inputs(workspace: Workspace, name: str, region: str) -> FitInputs:
    """A covariate that is not usable is null in the records."""
    study = workspace.settings.studies[name]
    classifier = choose_classifier(workspace, name, region)
    spec = modeling.ModelSpec(
        model=study.model or (FUSED if classifier else POOLED),
        ecology=" + ".join(study.covariates),
        classification="experience",
        priors=study.priors,
        seed=study.seed,
        states=sorted(study.states),
        study_inclusion=True,
    )
    columns = "".join(f', c{n}.value as "{covariate}"' for n, covariate in enumerate(study.covariates))
    joins = "".join(
        f" left join (from covariates where is_usable and covariate = ?) as c{n} using (record_id)"
        for n in range(len(study.covariates))
    )
    records = query(
        f"""
        select record_id, reported_label as reported, verified_state as verified, is_expert as expert,
            experience, observer, dataset_key {_TESTIMONY if spec.model in POOLED_MODELS else ""} {columns}
        from study_records join (select record_id, observer, dataset_key from verifications) using (record_id) {joins}
        where study = ? and region = ? and left_out is null
        order by record_id
        """,
        workspace,
        [*study.covariates, name, region],
    )
    datasets = _datasets(workspace, name, region, spec, records)
    records = records.with_columns(observer_folds(records, study)).drop("observer", "dataset_key")
    records = with_scores(records, workspace, name, classifier)
    return FitInputs(
        spec, records, _grid(workspace, name, region), study.experience_cap, datasets, classifier, study.cross_validate
    )


def borrowed_counts(workspace: Workspace, name: str, region: str, spec: modeling.ModelSpec) -> pl.DataFrame | None:
    """The study's other records as counts, for a model that borrows. Where regions overlap, none counts twice."""
    if spec.model not in POOLED_MODELS:
        return None
    records = query(
        f"""
        select record_id, reported_label as reported, verified_state as verified, is_expert as expert,
            experience {_TESTIMONY}
        from {_BORROWED}
        """,
        workspace,
        [name, region, _lenders(workspace, name)],
    )
    if spec.model == FUSED:
        records = with_scores(records, workspace, name, choose_classifier(workspace, name, region))
    return modeling.lend(records, spec)


def _lenders(workspace: Workspace, name: str) -> list[str]:
    return [each for each in workspace.settings.studies[name].regions if not awaits_pull(workspace, name, each)]


def _datasets(
    workspace: Workspace, name: str, region: str, spec: modeling.ModelSpec, records: pl.DataFrame
) -> pl.DataFrame:
    own = records.group_by("dataset_key").len("records").sort("dataset_key")
    if spec.model not in POOLED_MODELS:
        return own.with_columns(borrowed_records=None)
    sql = f"""
        select dataset_key, count(*) as borrowed_records
        from {_BORROWED} join verifications using (record_id) group by all
    """
    borrowed = query(sql, workspace, [name, region, _lenders(workspace, name)])
    both = own.join(borrowed, on="dataset_key", how="full", coalesce=True, nulls_equal=True)
    return both.fill_null(0).sort("dataset_key")


def _grid(workspace: Workspace, name: str, region: str) -> pl.DataFrame:
    """Cells of the study's first raster that lie near the region's records, with every covariate."""
    study = workspace.settings.studies[name]
    sql = """
        select distinct longitude, latitude from study_records join verifications using (record_id)
        where study = ? and region = ? and left_out is null and latitude is not null and longitude is not null
    """
    if not (study.covariates and study.grid_cells) or (points := query(sql, workspace, [name, region])).is_empty():
        return pl.DataFrame()
    from idtrail.ingest.geography.grids import cells_near
    from idtrail.ingest.geography.regions import is_inside, read_outline

    grid = cells_near(locate(workspace, study.covariates[0]).path, points, 1000 * study.grid_reach_km, study.grid_cells)
    if (area := workspace.settings.regions[region]).polygons:
        grid = grid.filter(is_inside(read_outline(region, area, workspace.root), grid))
    return with_covariates(workspace, name, grid, is_exact=True).drop_nulls()
