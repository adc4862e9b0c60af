"""Scoring the photos of each study's records."""

from concurrent.futures import Executor
from dataclasses import dataclass, field
from pathlib import Path

from idtrail.workspace import Workspace


@dataclass
class Scored:
    lines: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def score(
    workspace: Workspace | str | Path = ".",
    executor: Executor | None = None,
    *,
    offline: bool = False,
    retrain: bool = False,
) -> Scored:
    """Score the published records and commit the scores. `publish` then shows them.

    `offline` uses no network, as `run --no-pull` promises. `retrain` trains new heads before they are due.
    """
    Workspace.open(workspace)
    return Scored(["Photo scoring is off: this version has no backbone."])
