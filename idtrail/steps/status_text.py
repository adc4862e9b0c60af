"""The status in words, as the command line and Prefect's artifact show it."""

from idtrail.steps.status import RegionStatus

HEADINGS = ("Study", "Region", "State", "Data age", "Received", "Corrections", "Diagnostics", "Last refit", "Problem")


def headline(rows: list[RegionStatus]) -> str:
    if not rows:
        return "There is no study. Add one to idtrail.toml."
    row, troubled = rows[0], sum(not each.is_ok for each in rows)
    ended = "was killed" if row.last_run == "killed" else row.last_run
    sentences = [
        "Simulated records." if row.is_simulated else "",
        f"The last run began at {row.last_run_at:%Y-%m-%d %H:%M} UTC, and {ended}."
        if ended
        else "No run has ended yet.",
        f"One has been under way since {row.running_since:%Y-%m-%d %H:%M} UTC." if row.running_since else "",
        f"Regions that need attention: {troubled} of {len(rows)}.",
    ]
    return " ".join(filter(None, sentences))


def cells(row: RegionStatus) -> tuple[str, ...]:
    age = row.data_age_hours
    diagnostics = {"ESS {:.0f}": row.min_ess, "R-hat {:.3f}": row.max_rhat, "k {:.2f}": row.pareto_k}
    refit = f"{row.refit} ({row.refit_reason})" if row.refit_reason and row.refit != "failed" else row.refit
    texts = (
        row.study,
        row.region,
        "ok" if row.is_ok else "STALE" if row.is_stale else "PROBLEM",
        "not pulled" if age is None else f"{age:.1f} h" if age < 48 else f"{age / 24:.0f} days",
        "" if not row.rows_expected else f"{row.rows_received:,} of {row.rows_expected:,}",
        "" if row.fit_id is None else f"{row.wrong_reports:,} in {row.verified_records:,}",
        ", ".join(form.format(value) for form, value in diagnostics.items() if value is not None),
        "; ".join(filter(None, [refit, row.other_analyses])),
        row.problem or "",
    )
    return tuple(" ".join(text.split()) for text in texts)
