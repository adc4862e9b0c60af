"""`idtrail simulate`: records from the paper's simulator."""

from pathlib import Path
from typing import Any

import click

from idtrail.cli.options import refuse_same_file
from idtrail.modeling import REGIMES

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command(context_settings={"show_default": True})
@click.option("--out", required=True, type=_FILE, help="The table to write. Its ending picks the format.")
@click.option("--truth", type=_FILE, help="Also write the true parameters here.")
@click.option("--regime", type=click.Choice(REGIMES), default="full", help="How the mistakes depend on z.")
@click.option("--boost", default=0.0, help="Added to the right label's logit: 0 gives 49% wrong, 6 under 3%.")
@click.option("--records", type=click.IntRange(min=1), default=1000, help="How many records.")
@click.option("--held-out", type=click.FloatRange(0, 1), default=0.2, help="The share to flag in `heldout`.")
@click.option("--seed", type=click.IntRange(min=0), default=0, help="Seed for the simulation.")
def simulate(out: Path, truth: Path | None, **options: Any) -> None:
    """Simulate reported and verified names, as in Adjei et al."""
    from idtrail.modeling import simulate_records
    from idtrail.tabular import write_table

    refuse_same_file(out, truth)
    table, parameters = simulate_records(**options)
    write_table(table, out)
    if truth:
        write_table(parameters, truth)
    wrong = (table["reported"] != table["verified"]).sum()
    click.echo(f"Wrote {table.height:,} simulated records to {out}; {wrong:,} are wrongly reported. To fit them:")
    click.echo(f'  idtrail fit {out} --out fit --ecology "x1 + x2" --classification z --holdout heldout')
