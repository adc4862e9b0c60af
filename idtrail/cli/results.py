"""Printing a command's results, and writing them to a folder without harming what else is there."""

from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

import click

from idtrail.errors import InputError

if TYPE_CHECKING:
    import polars as pl

# Lists the files of a folder that commands wrote, and so may replace.
LEDGER = ".idtrail-results"


def claim_folder(folder: Path, names: Collection[str], *inputs: Path | None) -> None:
    """Refuse now if writing or removing these files would harm one of the user's. They are listed at the end."""
    ledger = folder / LEDGER
    earlier = set(ledger.read_text(encoding="utf-8").split()) if ledger.exists() else set()
    for name in names:
        if (path := folder / name).exists() and (name not in earlier or any(map(path.samefile, filter(None, inputs)))):
            raise InputError(f"The results would replace {path}. Move it, or give another folder as --out.")

    def note() -> None:
        if written := sorted(name for name in {*earlier, *names} if (folder / name).exists()):
            ledger.write_text("\n".join(written) + "\n", encoding="utf-8")

    click.get_current_context().call_on_close(note)


def echo_table(table: pl.DataFrame) -> None:
    import polars as pl

    plain = {"tbl_formatting": "NOTHING", "tbl_hide_column_data_types": True, "tbl_hide_dataframe_shape": True}
    with pl.Config(**plain, tbl_rows=-1, tbl_cols=-1, tbl_width_chars=200, float_precision=3):  # type: ignore[arg-type]
        click.echo(table)
