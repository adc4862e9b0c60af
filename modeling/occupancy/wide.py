"""Wide tables, with a row for each site and a numbered column for each occasion."""

import re
from collections import defaultdict

import polars as pl

from idtrail.errors import InputError
from idtrail.modeling.columns import as_text, find_column, refuse_values, require_column
from idtrail.modeling.formula import parse_formula
from idtrail.modeling.occupancy.occasions import as_covariate, as_detections
from idtrail.modeling.occupancy.spec import (
    AUTO,
    COUNT,
    DETECTED,
    FALSE_SEEN,
    METHOD,
    OCCASION,
    SITE,
    TRUE_SEEN,
    VERIFIED,
    OccupancySpec,
)

_NUMBERED = re.compile(r"(.*?)[._ ]?(\d+)")
_AUTO_STEMS, _VERIFIED_STEMS = (AUTO, "y", "uncertain", DETECTED), ("ver", VERIFIED, "certain")


def from_wide(
    table: pl.DataFrame, spec: OccupancySpec | None = None, *, auto: str | None = None, verified: str | None = None
) -> pl.DataFrame:
    """The same survey with a row for each occasion. Without a column `site`, sites are numbered by row.

    `auto` and `verified` are the stems of the detection columns, such as "y" for y1, y2 and y3. By default they are
    the usual ones. Other columns with the auto ones' numbers become one covariate of those occasions, unless a
    formula of `spec` names one of them.
    """
    spec = spec or OccupancySpec()
    formulas = [parse_formula(text, needs_intercept=False) for text in spec.formulas.values()]
    named = {name.lower(): formula for formula in formulas for name in formula.columns}
    groups: defaultdict[str, dict[int, str]] = defaultdict(dict)
    for name in table.columns:
        if (match := _NUMBERED.fullmatch(name)) and match[1] and name.lower() not in named:
            if int(match[2]) in (group := groups[match[1].lower()]):
                raise InputError(f'Columns "{group[int(match[2])]}" and "{name}" are the same occasion. Rename one.')
            group[int(match[2])] = name
    auto_stem, verified_stem = _stem(groups, auto, _AUTO_STEMS), _stem(groups, verified, _VERIFIED_STEMS)
    if auto_stem is None or auto_stem == verified_stem:
        raise InputError(
            f'The table has neither a column "{DETECTED}" nor numbered ones such as y1, y2 and y3. Give a row for each '
            f"occasion, or name the stem of the detection columns. Its columns are: {', '.join(table.columns)}."
        )
    results = {AUTO: groups.pop(auto_stem), VERIFIED: groups.pop(verified_stem) if verified_stem else {}}
    # x1 and x2 beside three occasions are two covariates of the site.
    varying = {
        stem: group
        for stem, group in groups.items()
        if group.keys() == results[AUTO].keys() or stem in (TRUE_SEEN, FALSE_SEEN)
    }
    fixed = table.drop(name for group in (*results.values(), *varying.values()) for name in group.values())
    if clash := {METHOD, DETECTED, OCCASION, COUNT, *varying} & {name.lower() for name in fixed.columns}:
        raise InputError(
            f'A wide table cannot have a column "{min(clash)}", as its long form needs that name. Rename it.'
        )
    if find_column(table, spec.site) is None and spec.site == SITE:
        fixed = fixed.with_columns(pl.int_range(1, table.height + 1, eager=True).alias(SITE))
    keys = [
        as_text(require_column(fixed, name, "naming the sites"))
        for name in (spec.site, spec.season_column)
        if name is not None
    ]
    refuse_values(
        keys[0],
        pl.DataFrame(dict(zip("ab", keys, strict=False))).is_duplicated() & keys[0].is_not_null(),
        "A wide table has one row a site. If sites were surveyed in several seasons, name that column with --season.",
    )

    def covariate(stem: str, name: str) -> pl.Series:
        return (as_covariate(table[name], stem, named[stem]) if stem in named else table[name]).alias(stem)

    parts = [
        fixed.with_columns(
            pl.lit(method).alias(METHOD),
            pl.lit(number).alias(OCCASION),
            as_detections(table[name]).alias(DETECTED),
            *(covariate(stem, group[number]) for stem, group in varying.items() if method == AUTO and number in group),
        )
        for method, columns in results.items()
        for number, name in sorted(columns.items())
    ]
    return pl.concat(parts, how="diagonal_relaxed")


def _stem(groups: dict[str, dict[int, str]], given: str | None, usual: tuple[str, ...]) -> str | None:
    if given is not None:
        if (stem := given.lower().rstrip("._ ")) not in groups:
            raise InputError(f'No columns are numbered as "{given}1" is. The stems are: {", ".join(groups) or "none"}.')
        return stem
    if len(found := [stem for stem in usual if stem in groups]) > 1:
        raise InputError(f"The detections could be the columns {' or '.join(found)}. Name the stem to use.")
    return found[0] if found else None
