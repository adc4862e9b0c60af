"""`idtrail review`."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click

from idtrail.cli.options import region_option, study_option, workspace_folder, workspace_option


@click.command(context_settings={"show_default": True})
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help="[default: review-TIME.xlsx, here]")
@click.option("--size", type=int, default=50, help="Records in all.")
@click.option("--audit-share", type=float, default=0.1, help="The share that is drawn at random.")
@click.option("--taxon", metavar="NAME", help="Only records of this species or group.")
@study_option
@region_option
@click.option("--seed", type=click.IntRange(min=0), help="Fixes the random share.")
@workspace_option
def review(out: Path | None, **options: Any) -> None:
    """Write a workbook of the records most worth an expert's time."""
    from idtrail.steps import outputs

    out = out or Path(f"review-{datetime.now(UTC).astimezone():%Y-%m-%d-%H%M%S}.xlsx")
    queue = outputs.review(out, workspace_folder(), **options)
    wrong = round(queue["probability"].sum())
    expected = f"About {wrong:,} are" if wrong > 1 else "One or none is"
    click.echo(
        f"Wrote {len(queue):,} records to {out}, {queue['is_audit'].sum():,} of them drawn at random. "
        f"{expected} expected to be wrong. The workbook is internal.\n"
        f"When it is filled in: idtrail import {out} --as verdicts"
    )
