"""The process that the crash test kills: `refresh_repeatedly.py WORKSPACE FIRST_STEP`. It prints a line a cycle."""

import sys

from idtrail import publish, pull
from idtrail.ingest.pulling import mirror
from idtrail.store import compaction

# Commit and compact often, so that a kill is likely to land in one.
mirror.CHECKPOINT_ROWS, compaction.FAN_IN = 2, 2
while True:
    print("ready", flush=True)
    for step in (pull, publish) if sys.argv[2] == "pull" else (publish, pull, publish):
        step(sys.argv[1])
