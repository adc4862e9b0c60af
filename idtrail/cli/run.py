"""`idtrail run`."""

import os
from pathlib import Path

import click

from idtrail.cli.options import workspace_folder, workspace_option


@click.command()
@click.option("--no-pull", is_flag=True, help="Use only what is stored, and no network.")
@click.option("--reconcile", is_flag=True, help="Look for silent changes now, rather than when it is due.")
@click.option("--accept-shrink", is_flag=True, help="Let through a loss of records that was held back.")
@click.option("--refit-all", is_flag=True, help="Refit every region that can be, due or not.")
@workspace_option
def run(no_pull: bool, reconcile: bool, accept_shrink: bool, refit_all: bool) -> None:
    """Pull, link, score, refit the regions that are due, and publish."""
    if no_pull and (reconcile or accept_shrink):
        raise click.UsageError("--reconcile and --accept-shrink concern the pull, so they cannot go with --no-pull.")
    run_and_report(
        workspace_folder(), pull=not no_pull, reconcile=reconcile, accept_shrink=accept_shrink, refit_all=refit_all
    )


def run_and_report(folder: Path, **options: bool) -> None:
    # A failure is told once, by us, and not again with a traceback by each task and flow that it passes through.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    from idtrail.cli.summaries import run_lines
    from idtrail.flows import launch
    from idtrail.steps.outcome import RunFailedError

    try:
        outcome = launch.run(folder, **options)
    except RunFailedError as failure:
        click.echo("\n".join(run_lines(failure.run, folder)))
        raise
    click.echo("\n".join(run_lines(outcome, folder)))
    if not outcome.refits:
        click.echo("There is no study to pull or fit. Add one to idtrail.toml.")
