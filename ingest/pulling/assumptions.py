"""What the clients take for granted about a service, as checks that can be run against it."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from idtrail.errors import IdtrailError
from idtrail.ingest.pulling.budget import BudgetSpentError

# What the checks search for: birds in Norway, of which both services have plenty.
GROUP, COUNTRY = "Aves", "NO"

type Verdict = Literal["holds", "worked around", "broken", "not checked"]


@dataclass(frozen=True)
class Finding:
    service: str
    name: str
    claim: str
    verdict: Verdict
    # What goes wrong if the claim is false.
    otherwise: str
    # What was seen, unless the claim holds.
    detail: str | None = None


@dataclass(frozen=True)
class Assumption:
    name: str
    claim: str
    otherwise: str
    # Returns what is amiss, if anything.
    check: Callable[[], str | None]
    # The earlier assumption whose replies this one's check builds on.
    needs: str | None = None
    is_worked_around: bool = False


class InconclusiveError(Exception):
    """The records at hand cannot show whether an assumption holds."""


def examine(service: str, assumptions: Iterable[Assumption]) -> Iterator[Finding]:
    held: set[str | None] = {None}
    for each in assumptions:
        verdict, detail = _judge(each) if each.needs in held else ("not checked", f'It builds on "{each.needs}".')
        if verdict == "holds":
            held.add(each.name)
        yield Finding(service, each.name, each.claim, verdict, each.otherwise, detail)


def failing[T](records: list[T], what: str, tests: Mapping[str, Callable[[T], object]]) -> str | None:
    """A sentence on the tests that some of the records fail."""
    counts = {fault: sum(not passes(record) for record in records) for fault, passes in tests.items()}
    faults = [f"{count} {fault}" for fault, count in counts.items() if count]
    return f"Of {len(records)} {what}, {', and '.join(faults)}." if faults else None


def mismatch(expected: set[int], found: set[int]) -> str | None:
    if expected == found:
        return None
    return (
        f"It left out {len(expected - found)} of {len(expected)} that match, and sent {len(found - expected)} others."
    )


def _judge(assumption: Assumption) -> tuple[Verdict, str | None]:
    try:
        detail = assumption.check()
    except (InconclusiveError, BudgetSpentError) as error:
        return "not checked", str(error)
    except IdtrailError as error:
        return "broken", str(error)
    if detail is None:
        return "holds", None
    return "worked around" if assumption.is_worked_around else "broken", detail
