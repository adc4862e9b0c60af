"""The review queue as a workbook for an expert to fill in."""

from pathlib import Path

import polars as pl

from idtrail.tabular.workbooks import add_notes, add_sheet, new_workbook

CHOICES = ["present name", "alternative", "other", "unsure"]
# Each column's heading, width and meaning.
_COLUMNS = {
    "link": ("link", 50, "The record's page, with its photos."),
    "present_name": ("present name", 26, "The accepted name, or else the observer's own."),
    "alternative_name": ("likely alternative", 26, "What it most probably is if not that."),
    "verdict": (
        "verdict",
        22,
        'Yours. Pick "present name" or "alternative", or type a scientific name. "other" is a species outside the '
        "study that you cannot name. Leave it empty or pick "
        '"unsure" to pass, and type "withdraw" to take back an earlier verdict.',
    ),
    "probability": ("probability", 13, "That the present name is wrong."),
    "reason": ("reason", 70, "Why it is doubted."),
    "supporters": ("independent supporters", 24, "Identifiers other than the observer who agree. Empty if unknown."),
    "is_audit": ("audit", 9, "True for records drawn at random. Please check these too: only they give a fair rate."),
    "basis": ("basis", 9, "Whether the probability comes from a fitted model, or from counts alone."),
    "observed_on": ("date", 12, "The day of the observation."),
    "is_sensitive": ("sensitive", 11, "True if the record is of a species on the sensitive list."),
    "record_id": ("record id", 20, "The record's key. Do not change it."),
}


def write_review_workbook(queue: pl.DataFrame, path: Path, *, is_simulated: bool) -> None:
    table = queue.with_columns(verdict=pl.lit(None, pl.String), probability=pl.col("probability").round(4))
    table = table.select(**{heading: name for name, (heading, *_) in _COLUMNS.items()})
    marking = "Internal" + " (simulated records)" * is_simulated
    notes = [
        (marking, "This workbook links to exact records, sensitive ones included. Do not send it outside."),
        ("How to return it", "Fill in the verdicts, save, and run: idtrail import FILE --as verdicts"),
        ("What happens then", "Verdicts outrank the community in the next fit. Nothing is posted to iNaturalist."),
        *((heading, meaning) for heading, _, meaning in _COLUMNS.values()),
    ]
    with new_workbook(path) as workbook:
        workbook.set_properties({"title": "Review queue", "status": marking})
        sheet = add_sheet(workbook, marking, table, widths=[width for _, width, _ in _COLUMNS.values()])
        column = list(_COLUMNS).index("verdict")
        sheet.data_validation(
            1, column, len(table), column, {"validate": "list", "source": CHOICES, "show_error": False}
        )
        to_fill = workbook.add_format({"bg_color": "#FFF6D5"})
        sheet.conditional_format(1, column, len(table), column, {"type": "blanks", "format": to_fill})
        add_notes(workbook, notes)
