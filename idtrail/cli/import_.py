"""`idtrail import`."""

from pathlib import Path
from typing import Literal

import click

from idtrail.cli.options import workspace_folder, workspace_option

# Beyond this many files, only the totals and the rejections are printed.
MAX_LINES = 10


@click.command("import")
@click.argument("paths", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "--as",
    "import_as",
    type=click.Choice(["reports", "scores", "verdicts"]),
    help="A table of reported and verified names, a classifier's scores, or an expert's verdicts.",
)
@click.option("--classifier", metavar="NAME", help="Whose scores they are. [default: a column, else the file's name]")
@click.option("--classifier-version", metavar="TEXT", help="The classifier's version. [default: a column]")
@click.option("--trained-on", metavar="FILE", help="A table of the ids of the records that it was trained on.")
@workspace_option
def import_(
    paths: tuple[Path, ...], import_as: Literal["reports", "scores", "verdicts"] | None, **about_scores: str | None
) -> None:
    """Store files or folders, and publish.

    Takes iNaturalist API JSON, website exports and site exports, and GBIF downloads and snapshots. What a
    file is, is told from its content. Makes the workspace if need be.
    """
    from idtrail.cli.score_summaries import imported_scores
    from idtrail.cli.summaries import outcome_counts, unresolved_names, verdict_counts
    from idtrail.steps.importing import import_files

    folder = workspace_folder()
    results = import_files(paths, folder, import_as=import_as, **about_scores)
    for result in results:
        if result.format is None and len(results) <= MAX_LINES:
            click.echo(f"{result.path}: already imported")
        elif result.rejected or len(results) <= MAX_LINES:
            rejected = sum(result.rejected.values())
            click.echo(f"{result.path}: {result.format}, {result.rows_kept:,} rows kept, {rejected:,} rejected")
        for reason, count in result.rejected.items():
            click.echo(f"  {count:,} in rejected_rows: each {reason}")
    if len(results) > MAX_LINES:
        known = sum(result.format is None for result in results)
        click.echo(f"{len(results)} files, {known} already imported: {sum(r.rows_kept for r in results):,} rows kept")
    click.echo(outcome_counts(folder))
    if import_as == "reports" and (unresolved := unresolved_names(folder)):
        click.echo(unresolved)
    if import_as == "verdicts":
        click.echo(verdict_counts(folder))
    if import_as == "scores":
        click.echo("\n".join(imported_scores(folder)))
