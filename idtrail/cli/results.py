"""Printing a command's results, and writing them to a folder without harming what else is there."""

import hashlib
from collections.abc import Callable, Collection
from pathlib import Path
from typing import TYPE_CHECKING

import click

from idtrail.errors import InputError
from idtrail.files import replacing

if TYPE_CHECKING:
    import polars as pl

# The files of a folder that commands wrote, each with its command and its checksum.
LEDGER = ".idtrail-results"


def claim_folder(folder: Path, names: Collection[str], *inputs: Path | None) -> Callable[[], None]:
    """Refuse now if any of these files is there, and is not as this command left it.

    They are noted as the command's when it ends, and whenever the function returned is called.
    """
    context, ledger = click.get_current_context(), folder / LEDGER
    command = context.command_path.removeprefix(context.find_root().command_path)

    def marks() -> dict[str, str]:
        return {name: f"{_checksum(folder / name)}{command}" for name in names if (folder / name).exists()}

    lines = ledger.read_text(encoding="utf-8", errors="replace").splitlines() if ledger.exists() else []
    earlier = dict(line.partition(" ")[::2] for line in lines)
    for name, mark in marks().items():
        if earlier.get(name) != mark or any(map((folder / name).samefile, filter(None, inputs))):
            raise InputError(f"The results would replace {folder / name}. Move it, or give another folder as --out.")

    def note() -> None:
        if written := marks():
            with replacing(ledger) as partial:
                text = "".join(f"{name} {mark}\n" for name, mark in sorted((earlier | written).items()))
                partial.write_text(text, encoding="utf-8")

    return context.call_on_close(note)


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def echo_table(table: pl.DataFrame) -> None:
    import polars as pl

    plain = {"tbl_formatting": "NOTHING", "tbl_hide_column_data_types": True, "tbl_hide_dataframe_shape": True}
    with pl.Config(**plain, tbl_rows=-1, tbl_cols=-1, tbl_width_chars=200, float_precision=3):  # type: ignore[arg-type]
        click.echo(table)
