"""`idtrail fit`: a misclassification model on any table file, with no workspace."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from idtrail import modeling
from idtrail.cli.results import claim_folder, echo_table
from idtrail.errors import FitError
from idtrail.modeling import MODELS, POOLED_MODELS, PRIORS, ModelSpec
from idtrail.modeling.spec import AUTO, SCORE_MODELS

if TYPE_CHECKING:
    import polars as pl

_TABLE = click.Path(exists=True, dir_okay=False, path_type=Path)
_FILES = ("parameters.parquet", "predictions.parquet", "evaluation.parquet", "posterior.nc", "summary.json")
_EXTRAS = (
    *(f"{name}.parquet" for name in ("validation", "comparison", "checks", "reliability", "shares")),
    "correctness.png",
)


@click.command(context_settings={"show_default": True})
@click.argument("table", type=_TABLE)
@click.option("--out", required=True, type=click.Path(file_okay=False, path_type=Path), help="Folder for the results.")
@click.option("--model", type=click.Choice([AUTO, *MODELS]), default=AUTO, help="auto: pooled if the table needs it.")
@click.option("--ecology", default="", metavar="FORMULA", help='Covariates of the true state: "x1 + x2".')
@click.option("--classification", default="", metavar="FORMULA", help="Covariates of the mistakes.")
@click.option("--reported", default=ModelSpec.reported, metavar="COLUMN", help="The first report.")
@click.option("--verified", default=ModelSpec.verified, metavar="COLUMN", help="The true state; empty where unknown.")
@click.option("--count", metavar="COLUMN", help="How many records each row stands for.")
@click.option("--holdout", metavar="COLUMN", help="1 or true on rows to treat as unverified and predict.")
@click.option("--region", metavar="COLUMN", help="For pooled and fused: regions that differ, and share strength.")
@click.option("--observer", metavar="COLUMN", help="For pooled and fused: observers, as a random effect. Slow.")
@click.option("--priors", type=click.Choice(PRIORS), default=ModelSpec.priors, help="Ours, or those of Adjei et al.")
@click.option("--draws", type=int, default=ModelSpec.draws, help="Posterior draws to keep.")
@click.option("--seed", type=click.IntRange(min=0), default=ModelSpec.seed, help="Seed for the sampler.")
@click.option("--validate-by", metavar="COLUMN", help="Cross-validate in five folds of whole observers or regions.")
@click.option("--validate-latest", metavar="COLUMN", help="Refit without the latest fifth by this date, and score it.")
@click.option("--compare", type=click.Choice(MODELS), multiple=True, help="A rival, by leave-one-out. Repeatable.")
@click.option("--check", is_flag=True, help="Write posterior predictive checks and a reliability table.")
@click.option("--grid", type=_TABLE, help="A table of cells' covariates, at which to predict each state's share.")
@click.option("--plot", metavar="COLUMN", help="Plot the chance of a right report along this covariate.")
def fit(
    table: Path,
    out: Path,
    validate_by: str | None,
    validate_latest: str | None,
    compare: tuple[str, ...],
    check: bool,
    grid: Path | None,
    plot: str | None,
    **options: Any,
) -> None:
    """Fit a misclassification model to a table of reported and verified names."""
    from idtrail.modeling.misclassification.testimony import for_table
    from idtrail.tabular import read_table, write_table

    note_written = claim_folder(out, (*_FILES, *_EXTRAS), table, grid)
    spec = ModelSpec(**options)
    records = read_table(table, text=[spec.reported, spec.verified])
    spec = for_table(spec, records)
    cells = read_table(grid) if grid else None
    schemes = [modeling.split_by(records, validate_by, seed=spec.seed)] if validate_by else []
    schemes += [modeling.latest_fold(records, validate_latest)] if validate_latest else []
    if plot:
        from idtrail.modeling.misclassification import figures

        figures.plotted_values(records, spec, plot)
    result = modeling.fit_misclassification(records, spec)
    result.write(out)
    note_written()
    # An earlier fit's extras would pass for this one's.
    for name in _EXTRAS:
        (out / name).unlink(missing_ok=True)
    _report(result, out)

    if schemes:
        forecasts = [modeling.cross_validate(records, spec, folds) for folds in schemes]
        write_table(validation := modeling.score(*forecasts), out / "validation.parquet")
        _echo_scores(validation)
    if compare:
        rivals = {name: _converged(records, _rival(spec, name)) for name in compare if name != spec.model}
        write_table(comparison := modeling.compare({spec.model: result, **rivals}), out / "comparison.parquet")
        echo_table(comparison)
    if check:
        write_table(result.checks, out / "checks.parquet")
        write_table(result.reliability, out / "reliability.parquet")
    if cells is not None:
        write_table(modeling.predict_shares(result, cells), out / "shares.parquet")
    if plot:
        figures.write_correctness(result, plot, out / "correctness.png")
    click.echo(f"Results are in {out}.")


def _report(result: modeling.Fit, out: Path) -> None:
    summary = result.summary
    if not summary["converged"]:
        raise FitError(
            f"The fit did not converge. {summary['problem']} Do not rely on the results in {out}. "
            "Try more draws, fewer covariates, the default priors, or more verified records."
        )
    click.echo(
        f"Fitted {summary['records']:,} records: {summary['verified_records']:,} verified, "
        f"{summary['wrong_reports']:,} of those wrongly reported."
    )
    if missing := summary["records_missing_covariates"]:
        click.echo(f"Records that lack a covariate, and are fitted at its mean: {missing:,}.")
    if voted := summary["records_with_votes"]:
        click.echo(f"Records with votes: {voted:,}.")
    if result.estimate.model.spec.model in SCORE_MODELS:
        click.echo(f"Records with scores: {summary['records_with_scores']:,}.")
    if (dispersion := summary["dispersion"]) > 1:
        click.echo(f"Reports vary more than the ecology allows, so each counts for {dispersion:,.1f} times less.")
    if dropped := summary["dropped_terms"]:
        click.echo(f"Left out as constant or empty: {', '.join(dropped)}.")
    click.echo(f"Converged ({summary['method']}), with at least {summary['min_ess']:,.0f} effective draws.")
    _echo_scores(result.evaluation)


def _echo_scores(scores: pl.DataFrame) -> None:
    echo_table(scores.select("scheme", "predictor", "records", "accuracy", "correction", "retention", "log_loss"))
    for row in scores.unique("scheme", keep="first", maintain_order=True).iter_rows(named=True):
        if unscored := row["unscored_records"]:
            click.echo(f"Not scored {row['scheme']}, since the fit saw no record of their state: {unscored:,}.")
        if unsure := row["high_pareto_k_records"]:
            click.echo(f"Records that sway the fit so much that their score is unsure: {unsure:,}.")


def _rival(spec: ModelSpec, model: str) -> ModelSpec:
    if model not in POOLED_MODELS:
        return replace(spec, model=model, region=None, observer=None)
    return replace(spec, model=model, priors="default")


def _converged(records: pl.DataFrame, spec: ModelSpec) -> modeling.Fit:
    result = modeling.fit_misclassification(records, spec)
    if problem := result.summary["problem"]:
        raise FitError(f"The {spec.model} model did not converge, so it cannot be compared. {problem} Try more draws.")
    return result
