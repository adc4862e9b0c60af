"""`idtrail occupancy`: false-positive occupancy on any table file, with no workspace."""

import click

from idtrail.cli.occupancy.fit import fit
from idtrail.cli.occupancy.histories import histories
from idtrail.cli.occupancy.studies import calibrate, curve, simulate


@click.group(commands=[simulate, fit, calibrate, curve, histories], context_settings={"show_default": True})
def occupancy() -> None:
    """Simulate, fit and calibrate occupancy surveys with false positives."""
