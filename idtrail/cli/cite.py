"""`idtrail cite`."""

from pathlib import Path

import click

from idtrail.cli.options import region_option, study_option, workspace_folder, workspace_option

DATASETS_SHOWN = 10


@click.command()
@study_option
@region_option
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), help="A folder for the counts and manifest.")
@workspace_option
def cite(study: str | None, region: str | None, out: Path | None) -> None:
    """Print how to cite the workspace, or the fits of a study or region."""
    from idtrail.steps import citing

    citation = citing.cite(workspace_folder(), out, study=study, region=region)
    more = len(citation.credits) - DATASETS_SHOWN
    credits = [*citation.credits[:DATASETS_SHOWN], f"And {more:,} more, which citation.txt lists." * (more > 0)]
    click.echo("\n".join(filter(None, [*citation.lines, *credits, citation.advice])))
    if out:
        click.echo(f"citation.txt, datasets.csv and manifest.json are in {out}.")
    elif citation.advice:
        click.echo("--out FOLDER writes those counts.")
