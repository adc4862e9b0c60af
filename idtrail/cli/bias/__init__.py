"""`idtrail bias`: sampling bias in any table file, with no workspace."""

import click

from idtrail.cli.bias.measure import measure
from idtrail.cli.bias.model import model
from idtrail.cli.bias.thin import thin


@click.group(commands=[measure, thin, model], context_settings={"show_default": True})
def bias() -> None:
    """Measure sampling bias, thin records, and map a species with and without corrections."""
