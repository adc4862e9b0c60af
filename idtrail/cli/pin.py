"""`idtrail pin`."""

import click

from idtrail.cli.options import workspace_folder, workspace_option


@click.command()
@click.argument("name", required=False)
@workspace_option
def pin(name: str | None) -> None:
    """Keep the published tables, fits, settings and citation under a name. With no name, list the pins."""
    from idtrail.store.pins import list_pins

    if name is None:
        pins = list_pins(workspace_folder())
    else:
        from idtrail.steps import pinning

        pins = [pinning.pin(name, workspace_folder())]
    for each in pins:
        fits = f"{len(each.fit_ids)} fit" + "s" * (len(each.fit_ids) != 1) + ", simulated data" * each.is_simulated
        click.echo(f"pins/{each.name}: {each.pinned_at:%Y-%m-%d %H:%M} UTC, snapshot {each.snapshot_id}, {fits}")
    if not pins:
        click.echo("There is no pin yet. `idtrail pin NAME` makes one.")
