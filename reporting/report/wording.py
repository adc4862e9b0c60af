"""The tables' codes and numbers as the report says them."""

CHANGES = {
    "new": "New",
    "reidentified": "Identified afresh",
    "renamed": "Renamed only",
    "history_added": "History added",
    "obscured": "Obscured",
    "moved": "Moved",
    "relicensed": "Relicensed",
    "regraded": "Regraded",
    "gone": "Gone",
}
OUTCOMES = {
    "confirmed": "Confirmed as first reported",
    "refined": "Narrowed down, as from genus to species (no error)",
    "corrected": "Corrected to something else",
    "disputed": "Disputed, and not yet settled",
    "unverified": "Not yet checked, or not settled",
    "no_report": "First named by someone other than the observer",
    "undecidable": "Caught in a change of taxonomy",
    "no_history": "First report not known",
}
LEFT_OUT = {
    "outside_regions": "Outside the study's regions",
    "outside_years": "Outside the study's years, or undated",
    **{code: OUTCOMES[code] for code in ("no_history", "no_report", "undecidable")},
    "captive": "Captive or cultivated",
    "too_young": "Too new to have been checked",
    "no_day": "Not dated to the day",
    "outside_months": "Outside the study's months",
    "no_point": "Without coordinates",
    "vague_point": "Obscured, or less precise than a site",
    "no_observer": "Without an observer",
}
VARIANTS = {
    ("presence-only", "none"): "No correction",
    ("presence-only", "thinned"): "Records thinned",
    ("presence-only", "target_group"): "Against where people looked",
    ("presence-only", "both"): "Both",
    ("presence-absence", "none"): "With absences",
    ("presence-absence", "thinned"): "Sites thinned",
    ("presence-absence", "weighted"): "Absences weighted by effort",
    ("presence-absence", "both"): "Thinned and weighted",
}
LABELS = {"other": "something else", "coarser": "a wider group"}
PREDICTORS = {
    "believe the report": "Believing every report",
    "smoothed counts": "Simple counts of past corrections",
    "fused": "The model, with photo scores",
    "score": "Photo scores alone",
}


def count(number: int | None) -> str:
    return "" if number is None else f"{number:,}"


def percent(share: float | None) -> str:
    """A share that is not quite none or all is never shown as if it were."""
    if share is None:
        return ""
    if 0 < share < 0.0005 or 0.9995 <= share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.0%}" if share in (0, 1) else f"{share:.1%}"
