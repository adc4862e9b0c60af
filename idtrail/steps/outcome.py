"""What a run did."""

from dataclasses import dataclass, field

from idtrail.errors import IdtrailError
from idtrail.ingest.pulling.pull import Pull
from idtrail.steps.scoring import Scored
from idtrail.store.journal import Refit


@dataclass
class Run:
    pull: Pull = field(default_factory=Pull)
    scored: Scored = field(default_factory=Scored)
    refits: list[Refit] = field(default_factory=list)
    # Whether any table but `status` changed.
    was_rebuilt: bool = False
    # What stopped every refit.
    problem: str | None = None

    @property
    def general_problems(self) -> list[str]:
        return [*filter(None, [self.pull.problem or self.problem]), *self.scored.problems]

    @property
    def problems(self) -> list[str]:
        regional = [f"{pull.study} in {pull.region}: {pull.problem}" for pull in self.pull.regions if pull.problem]
        regional += [f"{refit.subject}: {refit.detail}" for refit in self.refits if refit.status == "failed"]
        return [*self.general_problems, *regional]


class RunFailedError(IdtrailError):
    """Part of a run failed. Everything else was done and published, as `run` says."""

    def __init__(self, run: Run) -> None:
        super().__init__("\n".join(run.problems))
        self.run = run
