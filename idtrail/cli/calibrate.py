"""`idtrail calibrate`: the paper's simulation study."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from idtrail.cli.options import workspace_folder, workspace_option
from idtrail.cli.results import claim_folder, echo_table
from idtrail.modeling import PAPER_MODELS, PRIORS, REGIMES

if TYPE_CHECKING:
    from concurrent.futures import Executor

_FILES = ("fits.parquet", "scores.parquet", "parameters.parquet", "rates.png", "bias.png", "correctness.png")


def study_options[F: Callable[..., Any]](command: F) -> F:
    """Where a simulation study runs. `study_workers` takes the values."""
    workers = click.option("--workers", type=click.IntRange(min=1), help="Processes to fit in.  [default: one a core]")
    scheduler = click.option(
        "--scheduler", metavar="ADDRESS", help="A Dask scheduler.  [default: the workspace's, if in one]"
    )
    return workers(scheduler(workspace_option(command)))


def study_workers(
    workers: int | None, scheduler: str | None, compile_here: Callable[[], object]
) -> AbstractContextManager[Executor]:
    from idtrail import modeling
    from idtrail.cluster import open_workers
    from idtrail.workspace import SETTINGS_FILE, Workspace

    if scheduler is None and (workspace_folder() / SETTINGS_FILE).exists():
        scheduler = Workspace.open(workspace_folder()).settings.operations.dask_scheduler
    if scheduler:
        return open_workers(workers, scheduler)
    compile_here()
    return modeling.local_workers(workers)


@click.command(context_settings={"show_default": True})
@click.option("--out", required=True, type=click.Path(file_okay=False, path_type=Path), help="Folder for the results.")
@click.option(
    "--model",
    "models",
    type=click.Choice([*PAPER_MODELS, "pooled"]),
    multiple=True,
    default=PAPER_MODELS,
    help="Repeatable.",
)
@click.option("--regime", "regimes", type=click.Choice(REGIMES), multiple=True, default=REGIMES, help="Repeatable.")
@click.option("--boost", "boosts", type=float, multiple=True, default=(0, 6), help="As in `simulate`. Repeatable.")
@click.option("--replicates", type=click.IntRange(min=1), default=200, help="Data sets for each regime and boost.")
@click.option("--records", type=click.IntRange(min=20), default=1000, help="Records in each.")
@click.option("--priors", type=click.Choice(PRIORS), default="paper", help="`pooled` always has its own.")
@click.option("--seed", type=click.IntRange(min=0), default=0, help="Seed for the whole study.")
@study_options
def calibrate(out: Path, workers: int | None, scheduler: str | None, **design: Any) -> None:
    """Fit each model to many simulated data sets, and measure bias, coverage and prediction.

    Finished fits are kept, so the same command resumes a stopped study.
    """
    from idtrail import modeling
    from idtrail.modeling.misclassification.figures import write_figures
    from idtrail.tabular import write_table

    claim_folder(out, _FILES)
    with study_workers(workers, scheduler, modeling.compile_models) as executor:
        study = modeling.calibrate(out / "replicates", executor, **design)
    for name, table in (("fits", study.fits), ("scores", study.scores), ("parameters", study.parameters)):
        write_table(table, out / f"{name}.parquet")
    write_figures(study, out)
    rates = {rate: f"sampled_{rate}" for rate in ("accuracy", "correction", "retention")}
    click.echo("Simulated records; mean probability of the true state among those held out:")
    echo_table(study.scores.select("regime", "boost", "model", "unconverged", **rates, believed="believed_accuracy"))
    click.echo(f"Results of {study.fits.height:,} fits are in {out}.")
