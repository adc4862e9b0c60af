"""`idtrail bias model`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from idtrail.cli.bias.options import FOLDER, TABLE, names_option, shared_options
from idtrail.cli.results import claim_folder, echo_table
from idtrail.errors import InputError
from idtrail.modeling import bias
from idtrail.modeling.bias import VARIANTS, MapSpec

if TYPE_CHECKING:
    import polars as pl

_FEW_PRESENCES = 20


@click.command()
@click.argument("table", type=TABLE)
@click.option("--out", required=True, type=FOLDER, help="Folder for the results.")
@click.option("--response", default=MapSpec.response, metavar="COLUMN", help="1 and 0, counts, probabilities or names.")
@click.option("--species", metavar="NAME", help="The name to map. Other rows are its target group.")
@click.option("--design", type=click.Choice(list(VARIANTS)), help="Else presence-only if --species is given.")
@click.option("--grid", "--reference", type=TABLE, help="The study area, to map and to draw a random background from.")
@click.option("--visits", metavar="COLUMN", help="How many visits each row stands for.")
@click.option("--day", metavar="COLUMN", help="Their median date, or day of the year.")
@names_option("--per", help="Rows are single visits: combine those at one place that share these, such as year.")
@click.option("--weight", metavar="COLUMN", help="How much each row counts.")
@names_option("--variants", metavar="NAMES", help="Of none, thinned, weighted, target_group and both. Else all.")
@click.option("--km", type=float, help="The thinning distance. Else a sweep against the grid picks it.")
@click.option("--block-km", type=float, help="The side of a held-out block. Else about six blocks a fold.")
@click.option("--folds", type=int, default=MapSpec.folds, help="Folds of blocks.")
@click.option("--fold", metavar="COLUMN", help="Folds of your own, in place of blocks.")
@click.option(
    "--survey",
    type=TABLE,
    multiple=True,
    help="Independent presences and absences to score the final models on. Repeat it if the covariates lie apart.",
)
@click.option("--survey-response", metavar="COLUMN", help="Its response. Else named as the species or the response is.")
@click.option("--threads", type=int, default=MapSpec.threads, help="Threads for the trees.")
@shared_options
def model(
    table: Path,
    out: Path,
    grid: Path | None,
    survey: tuple[Path, ...],
    survey_response: str | None,
    **options: Any,
) -> None:
    """Map a species with boosted trees, with and without each correction, and score all on held-out blocks."""
    from idtrail.modeling.bias.files import DISTRIBUTION_FILES, write_distribution
    from idtrail.tabular import read_table

    claim_folder(out, DISTRIBUTION_FILES, table, grid, *survey)
    spec = MapSpec(**options)
    if survey_response and not survey:
        raise InputError("--survey-response names a column of the survey. Give --survey too.")
    rows = read_table(table, text=[spec.response] if spec.species else [])
    cells, surveyed = read_table(grid) if grid else None, _read_survey(survey) if survey else None
    result = bias.model_distribution(rows, spec, cells)
    checked = None if surveyed is None else result.score(surveyed, survey_response or spec.species or spec.response)
    write_distribution(result, out, checked)
    _report(result)
    if checked is not None:
        click.echo("On the survey:")
        echo_table(checked)
    click.echo(f"Results are in {out}.")


def _read_survey(paths: tuple[Path, ...]) -> pl.DataFrame:
    """Several files hold the same sites, and are matched by the columns that they share."""
    import polars as pl

    from idtrail.tabular import read_table

    survey = read_table(paths[0])
    for path in paths[1:]:
        other = read_table(path)
        shared = [name for name in survey.columns if name in other.columns]
        try:
            joined = (
                survey.join(other, on=shared, validate="1:1", nulls_equal=True, maintain_order="left")
                if shared
                else None
            )
        except pl.exceptions.ComputeError, pl.exceptions.SchemaError:
            joined = None
        if joined is None or not joined.height == survey.height == other.height:
            raise InputError(
                f"{path} and {paths[0]} do not match row for row on the columns that they share "
                f"({', '.join(shared) or 'none'}). Give each site one row and the same id in both."
            )
        survey = joined
    return survey


def _report(result: bias.Distribution) -> None:
    summary, spec = result.summary, result.training.spec
    click.echo(
        f"Fitted {summary['sites']:,} {summary['design']} sites with {summary['presences']:,.0f} presences "
        f"({', '.join(summary['coordinates'])} in {summary['units']})."
    )
    for reason, count in summary["left_out"].items():
        click.echo(f"Rows with {reason}, which are left out: {count:,}.")
    if summary["presences"] < _FEW_PRESENCES:
        click.echo("With so few presences the map and its scores are rough.")
    if summary["km"]:
        click.echo(f"The thinning distance is {summary['km']:g} km.")
    elif result.sweep:
        click.echo("No distance narrows the gap to the grid, so thinning keeps every site.")
    blocks = f" of {summary['block_km']:g} km blocks" if summary["block_km"] else ""
    click.echo(f"Held out in {summary['folds']} folds{blocks}, against the {summary['scored_against']}:")
    echo_table(result.scores.select("variant", "auc", "auc_se", "tss", "brier", "auc_gain", "auc_gain_se"))
    if spec.has_effort:
        before, after = result.effort_importance.filter(covariate="effort")["importance"]
        click.echo(f"Shuffling the effort costs {before:.4f} of AUC without weights, and {after:.4f} with them.")
    click.echo(f"The map to use is {summary['recommended']}.")
