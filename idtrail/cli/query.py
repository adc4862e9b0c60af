"""`idtrail query`."""

import shutil

import click

from idtrail.cli.options import workspace_folder, workspace_option

MAX_ROWS_SHOWN = 100


@click.command()
@click.argument("sql")
@click.option("--format", "form", type=click.Choice(["table", "csv", "json"]), default="table", show_default=True)
@click.option("--pin", metavar="NAME", help="Read the tables of this pin.")
@workspace_option
def query(sql: str, form: str, pin: str | None) -> None:
    """Run SQL on the published tables. `show tables` lists them."""
    from idtrail.steps.querying import published_database, rows_of

    with published_database(workspace_folder(), pin) as db:
        rows = rows_of(db, sql)
        if form == "table":
            rows.show(max_rows=MAX_ROWS_SHOWN, max_width=shutil.get_terminal_size((10_000, 0)).columns)
        elif form == "json":
            click.echo(rows.pl().write_json())
        else:
            from idtrail.tabular.writing import for_spreadsheets

            click.echo(for_spreadsheets(rows.pl()).write_csv(), nl=False)
