"""`idtrail occupancy simulate`, `calibrate` and `curve`."""

import itertools
import math
from collections.abc import Callable
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from idtrail.cli.calibrate import study_options, study_workers
from idtrail.cli.occupancy.fit import TABLE, name_of, out_option, process_options, read_survey, stacked, table_options
from idtrail.cli.options import refuse_same_file
from idtrail.cli.results import claim_folder, echo_table
from idtrail.errors import InputError
from idtrail.modeling import occupancy
from idtrail.modeling.occupancy import OccupancySpec, Survey

_FILE = click.Path(dir_okay=False, path_type=Path)
_SETTINGS = {
    "nsite": "Sites.",
    "nocc": "Auto occasions at each.",
    "psi": "Occupancy at the mean of x.",
    "b1": "Its slope on x.",
    "p11": "Detection at an occupied site.",
    "p10": "The false-positive rate.",
    "sigma_p10": "Its sd between sites, on the logit scale.",
    "p10_conc": "Or the concentration of its Beta distribution.",
    "conf_effect": "Its slope on w, a lookalike's abundance.",
    "conf_cor": "The correlation of w with x.",
    "r11": "Detection on a verified occasion.",
    "frac_verified": "The share of sites that are verified.",
    "nver": "Verified occasions at each of those.",
    "a_bio": "Detection's slope on the occasion covariate bio.",
    "a_aci": "The same for aci.",
    "sd_recorder": "The sd of recorders' effects on detection.",
    "nrec": "Recorders.",
    "frac_confirmed": "The share of auto occasions that are checked.",
}
_FILES = ("estimates.parquet", "fits.parquet", "parameters.parquet", "enough.parquet", "coverage.png", "curve.png")
_FRACTIONS = (0.1, 0.3, 0.5, 0.7, 0.9)
_MOST_CELLS = 10_000


def _survey_options[F](*, multiple: bool) -> Callable[[F], F]:
    return stacked(
        *(
            click.option(
                f"--{field.name.replace('_', '-')}",
                type=int if field.type is int else float,
                multiple=multiple,
                default=None if field.default is None else [field.default] if multiple else field.default,
                help=_SETTINGS[field.name],
            )
            for field in fields(Survey)
        )
    )


_calibration_options = stacked(
    out_option,
    click.option("--occ", default="x", metavar="FORMULA", help="Covariates of occupancy."),
    click.option("--fp", multiple=True, default=["1"], metavar="FORMULA", help='A rival: 1, x, w, "(1|site)" or none.'),
    process_options,
    click.option("--replicates", "--reps", type=click.IntRange(min=1), default=100, help="Data sets for each cell."),
    click.option("--interval", "--prob", default=0.95, help="The intervals' nominal coverage."),
    click.option("--check", is_flag=True, help="Also count how often the predictive check flags each model."),
    click.option("--seed", type=click.IntRange(min=0), default=0, help="Seed for the whole study."),
    _survey_options(multiple=True),
    study_options,
)


@click.command()
@click.option("--out", required=True, type=_FILE, help="The table to write. Its ending picks the format.")
@click.option("--truth", type=_FILE, help="Also write the true parameters here.")
@click.option("--sites", type=_FILE, help="Also write each site's true state and rates here.")
@_survey_options(multiple=False)
@click.option("--seed", type=click.IntRange(min=0), default=0, help="Seed for the simulation.")
def simulate(out: Path, truth: Path | None, sites: Path | None, seed: int, **settings: Any) -> None:
    """Simulate a survey with false positives, with a row for each occasion."""
    from idtrail.tabular import write_table

    refuse_same_file(out, truth, sites)
    table, true = occupancy.simulate_occupancy(survey := Survey(**settings), seed=seed)
    for each, path in ((table, out), (true.parameters, truth), (true.sites, sites)):
        if path:
            write_table(each, path)
    click.echo(
        f"Wrote {table.height:,} simulated occasions to {out}; {true.sites['occupied'].sum():,} of the "
        f"{survey.nsite:,} sites are occupied. To fit them:"
    )
    click.echo(f"  idtrail occupancy fit {out} --out fit --occ x{' --fp w' * bool(survey.conf_effect)}")


@click.command()
@_calibration_options
@click.option("--like", type=TABLE, help="Simulate this real survey instead, from a fit with the first --fp.")
@table_options
def calibrate(out: Path, **options: Any) -> None:
    """Measure coverage, bias and RMSE on simulated surveys.

    Repeat --fp for rival models, and any setting of the survey for a grid of designs. Finished fits are kept, so the
    same command resumes a stopped study.
    """
    from idtrail.modeling.occupancy.figures import write_coverage

    if options["like"]:
        if given := [name for name in _SETTINGS if _is_given(name)]:
            raise InputError(f"--like takes the survey from its table. Drop --{given[0].replace('_', '-')}.")
        options["occ"] = options["occ"] if _is_given("occ") else "1"
    study = _run(out, **options)
    write_coverage(study, out / "coverage.png")
    _report(study, out, ("occ", "occupied_share"))


@click.command()
@_calibration_options
@click.option("--confirmed", is_flag=True, help="Vary the share of occasions checked, with no verified sites.")
def curve(out: Path, confirmed: bool, **options: Any) -> None:
    """Find how much verifying is enough, or that no amount is.

    This is `calibrate` at 10, 30, 50, 70 and 90% of sites verified, unless you give other shares.
    """
    from idtrail.modeling.occupancy.figures import write_curve
    from idtrail.modeling.occupancy.verdicts import COLLAPSED, LOW, UNCONVERGED
    from idtrail.tabular import write_table

    along = "frac_confirmed" if confirmed else "frac_verified"
    defaults = {"frac_verified": (0.0,), along: _FRACTIONS}
    options |= {name: values for name, values in defaults.items() if not _is_given(name)}
    if "x" not in options["occ"].replace("~", " ").replace("+", " ").split():
        raise InputError('The curve follows the slope of occupancy on x. Keep "x" in --occ.')
    study = _run(out, **options)
    write_curve(study, along, out / "curve.png")
    write_table(enough := study.enough(along), out / "enough.parquet")
    _report(study, out, ("x",))
    most, what = max(options[along]), "of occasions checked" if confirmed else "of sites verified"
    # Uneven false positives can spare the slope and still inflate occupancy everywhere.
    levels = study.enough(along, "occ", "Intercept").drop("enough").rename({"verdict": "level"})
    for row in enough.join(levels, levels.columns[:-1], "left", nulls_equal=True, maintain_order="left").to_dicts():
        least, verdict, level = row.pop("enough"), row.pop("verdict"), row.pop("level")
        if least is not None:
            advice = f"{100 * least:g}% {what} is enough for the slope."
        elif verdict in (LOW, COLLAPSED):
            advice = f"even {100 * most:g}% {what} is not enough. Model what the false positives follow."
        else:
            advice = "too many fits did not converge." if verdict == UNCONVERGED else "unclear. Run more replicates."
        if level in (LOW, COLLAPSED) and verdict not in (LOW, COLLAPSED):
            advice += f" But occupancy's intercept cannot be trusted even at {100 * most:g}%: its coverage is {level}."
        click.echo(f"{', '.join([row.pop('model'), *(f'{name} {value}' for name, value in row.items())])}: {advice}")


def _is_given(name: str) -> bool:
    return click.get_current_context().get_parameter_source(name) != ParameterSource.DEFAULT


def _run(
    out: Path,
    fp: tuple[str, ...],
    workers: int | None,
    scheduler: str | None,
    like: Path | None = None,
    auto: str | None = None,
    verified: str | None = None,
    **options: Any,
) -> occupancy.OccupancyCalibration:
    from idtrail.modeling.occupancy.model import Model
    from idtrail.tabular import write_table

    claim_folder(out, _FILES, like)
    grid = {name: options.pop(name) or [None] for name in _SETTINGS}
    if (cells := math.prod(map(len, grid.values()))) > _MOST_CELLS:
        raise InputError(f"That grid has {cells:,} cells. Give at most {_MOST_CELLS:,}.")
    surveys = [Survey(**dict(zip(grid, values, strict=True))) for values in itertools.product(*grid.values())]
    study_of = {name: options.pop(name) for name in ("replicates", "interval", "check", "seed")}
    models = {name_of(spec): spec for spec in (OccupancySpec(fp=text, **options) for text in fp)}
    first = next(iter(models.values()))
    # A formula that the data cannot serve is refused now, and not once for each replicate.
    table = read_survey(like, first, auto, verified) if like else occupancy.simulate_occupancy(_probe(surveys[0]))[0]
    for spec in models.values():
        Model(table, spec)
    with study_workers(workers, scheduler, occupancy.compile_occupancy) as executor:
        if like:
            fit = occupancy.fit_occupancy(table, first)
            study = occupancy.calibrate_fit(out / "replicates", executor, fit, models, **study_of)
        else:
            study = occupancy.calibrate_occupancy(out / "replicates", executor, surveys, models, **study_of)
    for name, each in (("estimates", study.replicates), ("fits", study.fits), ("parameters", study.parameters)):
        write_table(each, out / f"{name}.parquet")
    return study


def _probe(survey: Survey) -> Survey:
    """A survey with the same columns, small and sure to hold detections."""
    return replace(survey, nsite=100, nocc=5, psi=0.5, p11=0.5)


def _report(study: occupancy.OccupancyCalibration, out: Path, shown: tuple[str, ...]) -> None:
    """`shown` names processes, or terms of occupancy and the rates."""
    import polars as pl

    is_shown = pl.col("process").is_in(shown) | (pl.col("term").is_in(shown) & pl.col("process").is_in(["occ", "rate"]))
    scores = study.parameters.filter(is_shown.fill_null(True)).sort("process", "term", maintain_order=True)
    click.echo(f"Simulated surveys; coverage of {study.interval:.0%} intervals among the fits that converged:")
    columns = ["coverage", "coverage_se", "verdict", "bias", "rmse", "width", "unconverged"]
    echo_table(scores.select("term", *study.varied, "model", *columns, *["flagged"] * bool(scores["flagged"].count())))
    if len(problems := study.fits["problem"].drop_nulls()):
        click.echo(f"Fits left out: {len(problems):,}. The first one's reason: {problems[0]}")
    click.echo(f"Results of {study.fits.height:,} fits are in {out}.")
