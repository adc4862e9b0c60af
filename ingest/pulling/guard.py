"""Holding back a pull that would wipe out records, since an outage can look just like mass deletion."""

from dataclasses import dataclass

from idtrail.errors import ServiceError

# Losing this few is everyday churn in a small region, whatever share of it they are.
ALWAYS_PLAUSIBLE = 10


class HeldBackError(ServiceError):
    """A service lists far fewer records than it did. What is stored was left alone."""


@dataclass(frozen=True)
class ShrinkGuard:
    max_shrink: float
    is_off: bool = False

    def check(self, what: str, before: int, now: int) -> None:
        lost = before - now
        if not self.is_off and lost > 0 and (now == 0 or lost > max(ALWAYS_PLAUSIBLE, self.max_shrink * before)):
            raise HeldBackError(
                f"{what} lists {now:,} records where it listed {before:,}, so the pull was held back and "
                "the last good data are still served. If the loss is real, run once with --accept-shrink."
            )
