"""Progress of long work: a bar on a terminal, and a line in the log now and then elsewhere."""

import logging
import multiprocessing
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

log = logging.getLogger("idtrail")
LOG_EVERY_SECONDS = 15


@contextmanager
def progress(what: str, total: int | None = None, unit: str = "records") -> Iterator[Callable[[int], None]]:
    """Yield a function to call with each amount of work done. Quick work shows nothing."""
    done, logged_at = 0, time.monotonic()
    # Worker processes share their parent's terminal, where their bars would overwrite its own.
    hidden = True if multiprocessing.parent_process() else None
    with tqdm(desc=what, total=total, unit=f" {unit}", unit_scale=True, delay=1, leave=False, disable=hidden) as bar:

        def advance(amount: int) -> None:
            nonlocal done, logged_at
            done += amount
            bar.update(amount)
            if bar.disable and time.monotonic() - logged_at > LOG_EVERY_SECONDS:
                log.info("%s: %s%s %s", what, f"{done:,}", f" of {total:,}" if total else "", unit)
                logged_at = time.monotonic()

        yield advance
