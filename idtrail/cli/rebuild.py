"""`idtrail rebuild`."""

import click

from idtrail.cli.options import workspace_folder, workspace_option

_VERDICTS = {"identical": "identical", "agrees": "agrees within Monte Carlo error", "differs": "differs"}


@click.command()
@click.argument("name")
@workspace_option
def rebuild(name: str) -> None:
    """Fit a pin's fits again, and say whether the results are the same. It fails if any differs."""
    from idtrail.steps import rebuilding

    results = rebuilding.rebuild(name, workspace_folder())
    for each in results:
        click.echo(f"{each.study} in {each.region}, {each.analysis}: {_VERDICTS[each.verdict]}. {each.detail}".strip())
        if each.verdict != "identical":
            click.echo(
                f"  Since it was made: {'; '.join(each.causes)}."
                if each.causes
                else "  No version has changed, and nothing was redacted. Another processor can round differently."
            )
    if differing := sum(each.verdict == "differs" for each in results):
        raise click.ClickException(f"{differing} of {len(results)} fits came out differently. The pin is unchanged.")
