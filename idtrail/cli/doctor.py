"""`idtrail doctor`."""

from collections import Counter

import click

from idtrail.cli.options import optional_workspace, workspace_option


@click.command()
@click.option("--inaturalist-url", metavar="URL", help="[default: the workspace's, else the public API]")
@click.option("--gbif-url", metavar="URL", help="[default: the workspace's, else the public API]")
@workspace_option
def doctor(inaturalist_url: str | None, gbif_url: str | None) -> None:
    """Check that iNaturalist and GBIF answer as idtrail assumes.

    Makes about a dozen requests, stores no record, and needs no workspace. Exits with 1 if an assumption is broken.
    """
    from idtrail.steps.examining import findings

    verdicts: Counter[str] = Counter()
    for each in findings(optional_workspace(), inaturalist_url, gbif_url):
        verdicts[each.verdict] += 1
        otherwise = "So" if each.verdict in ("broken", "worked around") else "If not"
        lines = [f"{each.service}, {each.name}: {each.claim}", each.detail, f"{otherwise}: {each.otherwise}"]
        click.echo(f"{each.verdict:15}" + f"\n{'':15}".join(filter(None, lines)))
    summary = ", ".join(f"{verdict}: {count}" for verdict, count in verdicts.items()).capitalize() + "."
    if verdicts["broken"]:
        raise click.ClickException(f"{summary} Do not rely on a pull until what is broken has been looked into.")
    click.echo(summary)
