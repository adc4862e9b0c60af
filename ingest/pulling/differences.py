"""Finding how a service's set of ids differs from ours, by comparing counts over ever smaller ranges."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Generator, Iterable, Iterator

from idtrail.errors import ServiceError

# Given exclusive bounds (no upper one if None): a page of the highest ids between them, and how many there are.
type Pager = Callable[[int, int | None], tuple[Collection[int], int]]


def differences(ours: Iterable[int], page: Pager, *, trust_counts: bool = True) -> Iterator[tuple[set[int], set[int]]]:
    """Yield, as they are found, ids that only the service has and ids that only we have.

    A range with equal counts is passed over, so a loss and a gain within one range hide each other.
    With `trust_counts` off every id is compared, at one request a page.
    """
    held = sorted(ours)

    def between(above: int, below: int | None) -> tuple[int, int]:
        return bisect_right(held, above), len(held) if below is None else bisect_left(held, below)

    def compare(above: int, below: int | None) -> Generator[tuple[set[int], set[int]], None, int]:
        """Yield the differences in a range, and return the service's count of it."""
        count = None
        while True:
            ids, total = page(above, below)
            start, end = between(above, below)
            if not ids and (end > start or not held):
                ids, total = page(above, below)  # An empty reply is believed only when repeated.
            if total > 0 and not ids:
                raise ServiceError(f"The service stated {total:,} records and sent none. Run again later.")
            if ids and (min(ids) <= above or (below is not None and max(ids) >= below)):
                raise ServiceError("The service ignored the range of ids asked for, so its list cannot be compared.")
            count = total if count is None else count
            rest = total - len(ids)
            edge = bisect_left(held, min(ids)) if rest > 0 else start
            yield set(ids).difference(held[edge:end]), set(held[edge:end]).difference(ids)
            if rest <= 0:
                return count
            below = min(ids)
            # Halving pays only while it can skip more than it costs.
            if trust_counts and abs(rest - (edge - start)) * len(ids) < rest and edge - start > 2 * len(ids):
                while rest != edge - start and edge - start > len(ids):
                    edge = (start + edge) // 2
                    rest -= yield from compare(held[edge] - 1, below)
                    below = held[edge]
            if trust_counts and rest == edge - start:
                return count

    yield from compare(0, None)
