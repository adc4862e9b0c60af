"""`idtrail occupancy fit`."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from idtrail.cli.results import claim_folder, echo_table
from idtrail.errors import FitError, InputError
from idtrail.modeling import occupancy
from idtrail.modeling.occupancy import OccupancySpec
from idtrail.modeling.occupancy.spec import DETECTED, FALSE_SEEN, RECORDER, TRUE_SEEN

if TYPE_CHECKING:
    import polars as pl

TABLE = click.Path(exists=True, dir_okay=False, path_type=Path)
_FILES = ("parameters.parquet", "rates.parquet", "sites.parquet", "posterior.nc", "summary.json")
_EXTRAS = ("comparison.parquet", "predictions.parquet", "to_verify.parquet", "effects.png")
_SHOWN_ROWS, _SHOWN_SITES = 40, 5

out_option = click.option(
    "--out", required=True, type=click.Path(file_okay=False, path_type=Path), help="Folder for the results."
)


def stacked[F](*options: Callable[[Any], Any]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


process_options = stacked(
    click.option("--det", default="1", metavar="FORMULA", help="Covariates of detection at an occupied site."),
    click.option("--ver", default="1", metavar="FORMULA", help="Covariates of detection on a verified occasion."),
    click.option("--random-det", is_flag=True, help="Give each site an effect on detection."),
    click.option("--random-recorder/--no-random-recorder", default=True, help="An effect for each `recorder`."),
    click.option(
        "--gap-mean", default=OccupancySpec.gap_mean, help="Prior on logit(detection) - logit(false positive)."
    ),
    click.option("--gap-sd", default=OccupancySpec.gap_sd, help="Its sd."),
)
table_options = stacked(
    click.option("--cert", default="1", metavar="FORMULA", help="Covariates of a detection's being certain."),
    click.option("--three-state", is_flag=True, default=None, help="Read 1 as uncertain even if no detection is 2."),
    click.option("--site", default=OccupancySpec.site, metavar="COLUMN", help="The sites' names."),
    click.option("--season", metavar="COLUMN", help='Treat a site as a new one in each of these, or "none".'),
    click.option("--auto", metavar="STEM", help="In a wide table: y for the columns y1, y2, ..."),
    click.option("--verified", metavar="STEM", help="The same for verified occasions."),
)


@click.command()
@click.argument("table", type=TABLE)
@out_option
@click.option("--occ", default="1", metavar="FORMULA", help='Covariates of occupancy: "x + C(habitat)".')
@click.option("--fp", default="1", metavar="FORMULA", help='Covariates of false positives, or "none".')
@click.option("--random-fp", is_flag=True, help="Give each site an effect on false positives.")
@process_options
@table_options
@click.option("--draws", type=int, default=OccupancySpec.draws, help="Posterior draws to keep.")
@click.option("--seed", type=click.IntRange(min=0), default=OccupancySpec.seed, help="Seed for the sampler.")
@click.option("--compare", multiple=True, metavar="FORMULA", help="A rival to --fp, by leaving sites out. Repeatable.")
@click.option("--grid", type=TABLE, help="A table of places' covariates, at which to predict occupancy.")
@click.option("--plot", metavar="COLUMN", help="Plot the fitted probabilities along this covariate.")
def fit(
    table: Path,
    out: Path,
    auto: str | None,
    verified: str | None,
    compare: tuple[str, ...],
    grid: Path | None,
    plot: str | None,
    **options: Any,
) -> None:
    """Fit an occupancy model that allows for false positives.

    TABLE has a row for each occasion, with `site`, `detected`, covariates and perhaps `method` (auto or verified).
    Or it has a row for each site, with numbered columns such as y1, y2 and y3.
    """
    from idtrail.modeling.occupancy.model import Model
    from idtrail.modeling.occupancy.tables import require_covariates
    from idtrail.tabular import read_table, write_table

    note_written = claim_folder(out, (*_FILES, *_EXTRAS), table, grid)
    spec = OccupancySpec(**options)
    rivals = {name_of(rival): rival for rival in (replace(spec, fp=text, random_fp=False) for text in compare)}
    rivals.pop(name_of(spec), None)
    records, places = read_survey(table, spec, auto, verified), read_table(grid) if grid else None
    if plot:
        from idtrail.modeling.occupancy import figures

        figures.following(spec, plot)
    # A grid or a rival that cannot be served is refused before the first fit.
    if places is not None:
        require_covariates(places, spec.occ)
    for rival in rivals.values():
        Model(records, rival)
    result = occupancy.fit_occupancy(records, spec)
    result.write(out)
    note_written()
    # An earlier fit's extras would pass for this one's.
    for name in _EXTRAS:
        (out / name).unlink(missing_ok=True)
    if problem := result.summary["problem"]:
        raise FitError(
            f"The fit did not converge. {problem} Do not rely on the results in {out}. "
            "Try more draws, fewer covariates, or more verified sites."
        )
    write_table(result.to_verify, out / "to_verify.parquet")
    _report(result)

    if rivals:
        fits = {name_of(spec): result} | {name: _converged(records, name, rival) for name, rival in rivals.items()}
        write_table(comparison := occupancy.compare_occupancy(fits), out / "comparison.parquet")
        echo_table(comparison)
    if places is not None:
        predicted = result.predict(places).rename({"mean": "psi", "lower": "psi_lower", "upper": "psi_upper"})
        write_table(places.with_columns(predicted), out / "predictions.parquet")
    if plot:
        figures.write_effects(result, plot, out / "effects.png")
    click.echo(f"Results are in {out}.")


def read_survey(path: Path, spec: OccupancySpec, auto: str | None, verified: str | None) -> pl.DataFrame:
    """A long or wide file as a long table."""
    import polars as pl

    from idtrail.modeling.columns import find_column
    from idtrail.tabular import read_table
    from idtrail.tabular.tables import plain

    # Sites 1.1 and 1.10 differ, so names are numbers only if nothing is lost by it.
    table = read_table(path, text=[spec.site, RECORDER])
    # Spelt another way, these optional columns would go unnoticed.
    optional = {plain(name): name for name in (TRUE_SEEN, FALSE_SEEN) if name not in table.columns}
    table = table.rename({name: optional.pop(plain(name), name) for name in table.columns})
    if (site := find_column(table, spec.site)) is not None:
        site = site.str.normalize().str.replace_all(r"\s+", " ")
        numbers = site.cast(pl.Int64, strict=False)
        table = table.with_columns(numbers if numbers.cast(pl.String).equals(site) else site)
    if find_column(table, DETECTED) is None:
        return occupancy.from_wide(table, spec, auto=auto, verified=verified)
    if auto or verified:
        raise InputError(f'A table with a column "{DETECTED}" has a row for each occasion. Drop --auto and --verified.')
    return table


def name_of(spec: OccupancySpec) -> str:
    return f"fp ~ {spec.formulas.get('fp', 'none')}{' + (1 | site)' * spec.random_fp}"


def _report(result: occupancy.OccupancyFit) -> None:
    summary = result.summary
    click.echo(
        f"Fitted {summary['occasions']:,} occasions at {summary['sites']:,} sites ({summary['design']} design). "
        f"{summary['certain_sites']:,} sites are occupied for certain."
    )
    notes = {
        "rows_without_result": "Left out, as occasions with no result",
        "sites_without_occasions": "Sites with no occasion, which are only predicted",
        "sites_missing_covariates": "Sites that lack a covariate, and are fitted at its mean",
        "occasions_missing_covariates": "Occasions that lack a covariate, and are fitted at its mean",
    }
    for key, note in notes.items():
        if summary[key]:
            click.echo(f"{note}: {summary[key]:,}.")
    if dropped := summary["dropped_terms"]:
        click.echo(f"Left out as constant, empty or without occasions to act on: {', '.join(dropped)}.")
    click.echo(f"Converged ({summary['method']}), with at least {summary['min_ess']:,.0f} effective draws.")
    shown = result.parameters.filter(~result.parameters["term"].str.starts_with("recorder["))
    echo_table(shown.drop("ess", "rhat").head(_SHOWN_ROWS))
    if shown.height > _SHOWN_ROWS:
        click.echo(f"{shown.height - _SHOWN_ROWS:,} more are in parameters.parquet.")
    rates = result.rates.rows_by_key("quantity", named=True, unique=True)
    share = rates["occupied_share"]
    click.echo(
        f"Occupied: {share['mean']:.1%} of these sites ({share['lower']:.1%} to {share['upper']:.1%}). "
        f"Believing every detection gives {rates['naive_share']['mean']:.1%}."
    )
    if doubtful := result.to_verify.head(_SHOWN_SITES).select("^(site|season)$").rows():
        click.echo(f"Verify next: {', '.join(' in '.join(map(str, row)) for row in doubtful)}.")
    if not summary["check_flagged"]:
        click.echo(f"The predictive check finds no misfit (p = {summary['check_p']:.2f}).")
    for warning in summary["warnings"]:
        click.echo(f"Warning: {warning}")


def _converged(records: pl.DataFrame, name: str, spec: OccupancySpec) -> occupancy.OccupancyFit:
    result = occupancy.fit_occupancy(records, spec)
    if problem := result.summary["problem"]:
        raise FitError(f"The model with {name} did not converge, so it cannot be compared. {problem} Try more draws.")
    return result
