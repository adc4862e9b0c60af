"""`idtrail forget`."""

from typing import TYPE_CHECKING

import click

from idtrail.cli.options import workspace_folder, workspace_option

if TYPE_CHECKING:
    from idtrail.steps.forgetting import Forgotten

RECORDS_SHOWN = 3


@click.command()
@click.argument("who", nargs=-1, required=True)
@click.option("--yes", is_flag=True, help="Do not ask first.")
@click.option("--even-if-absent", is_flag=True, help="Keep out a user id or name that matches nothing yet.")
@workspace_option
def forget(who: tuple[str, ...], yes: bool, even_if_absent: bool) -> None:
    """Erase one person from everything stored, for good.

    WHO is one or more of: their iNaturalist user id, their login, their name as in GBIF's recordedBy (in quotes),
    their pseudonym in the database, and the address or record_id of one of their records.
    """
    from idtrail.steps import forgetting

    def confirm(found: Forgotten) -> bool:
        lines = [
            f"To be erased: {len(found.record_ids):,} records, with {found.photos:,} photos.",
            f"To be made anonymous: {found.identifications:,} identifications of other people's records.",
        ]
        # Shown only to someone who is asked, so that a script's log holds no id.
        if found.record_ids and not yes:
            lines.append(f"The records include {', '.join(found.record_ids[:RECORDS_SHOWN])}.")
        click.echo("\n".join(lines + found.notes))
        return yes or click.confirm("This cannot be undone. Go on?")

    if forgetting.forget(who, workspace_folder(), even_if_absent=even_if_absent, confirm=confirm) is None:
        raise click.ClickException("Nothing was erased.")
    click.echo("Erased. Backups, copies, exports, review workbooks and the files you imported are yours to deal with.")
