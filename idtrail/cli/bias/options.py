"""The options that the `idtrail bias` commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from idtrail.modeling.bias.spec import UNITS

TABLE = click.Path(exists=True, dir_okay=False, path_type=Path)
FILE = click.Path(dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)


def names_option[F: Callable[..., Any]](*names: str, help: str, metavar: str = "COLUMNS") -> Callable[[F], F]:
    """An option that takes a list with commas, and may be repeated."""
    return click.option(*names, multiple=True, metavar=metavar, callback=_split, help=help)


def shared_options[F: Callable[..., Any]](command: F) -> F:
    options = (
        names_option("--covariates", help="The covariates: elevation,forest."),
        names_option("--categorical", help="Covariates whose numbers stand for classes."),
        click.option("--coordinates", metavar="X,Y", callback=_pair, help="If they have none of the usual names."),
        click.option(
            "--units", type=click.Choice(UNITS), help="Of the coordinates. Else degrees if they could be, or m."
        ),
        click.option("--seed", type=click.IntRange(min=0), default=0, help="Seed for every random choice."),
    )
    for option in reversed(options):
        command = option(command)
    return command


def _split(_context: click.Context, _option: click.Parameter, values: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name.strip() for value in values for name in value.split(",") if name.strip())


def _pair(context: click.Context, option: click.Parameter, value: str | None) -> tuple[str, ...] | None:
    if value is None:
        return None
    if len(names := _split(context, option, (value,))) != 2:
        raise click.BadParameter("Name two columns, such as lon,lat.")
    return names
