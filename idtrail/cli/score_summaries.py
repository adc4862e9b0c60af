"""What `import` says about a workspace's imported scores."""

from pathlib import Path

from idtrail.steps.querying import published_database

MAX_NAMES = 5

_CLASSIFIERS = """
    select
        classifier,
        classifier_version,
        count(distinct record_id),
        count(distinct record_id) filter (outcome is null),
        count(distinct record_id) filter (was_trained_on)
    from scores left join verifications using (record_id)
    where study is null group by all order by all
"""
# A subspecies is placed by the name of its species.
_UNKNOWN_NAMES = """
    with known as (
        select name from taxa
        union select unnest([gbif_name, split_part(gbif_name, ' ', 1), family]) from occurrences
        union select unnest([reported_name, accepted_name]) from verifications
        union select state from study_scores
        union select 'other'
    )
    select name from scores
    anti join known using (name)
    anti join known as species on species.name = regexp_extract(scores.name, '^\\S+ \\S+')
    group by name order by sum(score) desc, name
"""


def imported_scores(folder: Path) -> list[str]:
    with published_database(folder) as db:
        classifiers = db.sql(_CLASSIFIERS).fetchall()
        names = [name for (name,) in db.sql(_UNKNOWN_NAMES).fetchall()]
    lines = [
        f"Scores of {name} ({version}): {records:,} records"
        + (f", of which {waiting:,} are not stored yet" if waiting else "")
        + f"; {trained:,} declared as its training records"
        for name, version, records, waiting, trained in classifiers
    ]
    if len(classifiers) > 1:
        lines.append("A fit uses only one of these. Import the parts of one table under the same --classifier.")
    if names:
        shown = ", ".join(names[:MAX_NAMES]) + (", ..." if len(names) > MAX_NAMES else "")
        lines.append(f"{len(names):,} scored names match no stored taxon, and are compared by spelling: {shown}")
    return lines
