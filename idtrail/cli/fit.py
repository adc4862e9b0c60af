"""`idtrail fit`: a misclassification model on any table file, with no workspace."""

from pathlib import Path
from typing import Any

import click

from idtrail.errors import FitError
from idtrail.modeling import MODELS, PRIORS, ModelSpec


@click.command(context_settings={"show_default": True})
@click.argument("table", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--out", required=True, type=click.Path(file_okay=False, path_type=Path), help="Folder for the results.")
@click.option("--model", type=click.Choice(MODELS), default=ModelSpec.model, help="The model to fit.")
@click.option("--ecology", default="", metavar="FORMULA", help='Covariates of the true state: "x1 + x2".')
@click.option("--classification", default="", metavar="FORMULA", help="Covariates of the mistakes.")
@click.option("--reported", default=ModelSpec.reported, metavar="COLUMN", help="The first report.")
@click.option("--verified", default=ModelSpec.verified, metavar="COLUMN", help="The true state; empty where unknown.")
@click.option("--count", metavar="COLUMN", help="How many records each row stands for.")
@click.option("--holdout", metavar="COLUMN", help="1 or true on rows to treat as unverified and predict.")
@click.option("--priors", type=click.Choice(PRIORS), default=ModelSpec.priors, help="Ours, or those of Adjei et al.")
@click.option("--seed", type=click.IntRange(min=0), default=ModelSpec.seed, help="Seed for the sampler.")
def fit(table: Path, out: Path, **options: Any) -> None:
    """Fit a misclassification model to a table of reported and verified names."""
    from idtrail.modeling import fit_misclassification
    from idtrail.tabular import read_table

    spec = ModelSpec(**options)
    result = fit_misclassification(read_table(table, text=[spec.reported, spec.verified]), spec)
    result.write(out)
    summary = result.summary
    if not summary["converged"]:
        raise FitError(
            f"The fit did not converge. {summary['problem']} Do not rely on the results in {out}. "
            "Try fewer covariates, the default priors, or more verified records."
        )
    click.echo(
        f"Fitted {summary['records']:,} records: {summary['verified_records']:,} verified, "
        f"{summary['wrong_reports']:,} of those wrongly reported."
    )
    if missing := summary["records_missing_covariates"]:
        click.echo(f"Records that lack a covariate, and are fitted at its mean: {missing:,}.")
    if dropped := summary["dropped_terms"]:
        click.echo(f"Left out as constant or empty: {', '.join(dropped)}.")
    click.echo(f"Converged ({summary['method']}), with at least {summary['min_ess']:,.0f} effective draws.")
    click.echo(f"Results are in {out}.")
