"""What a run did."""

from dataclasses import dataclass, field

from idtrail.errors import IdtrailError
from idtrail.ingest.pull import Pull
from idtrail.steps.refitting import Refit


@dataclass
class Run:
    pull: Pull
    was_rebuilt: bool = False
    refits: list[Refit] = field(default_factory=list)
    # What stopped every refit.
    problem: str | None = None

    @property
    def problems(self) -> list[str]:
        if general := self.pull.problem or self.problem:
            return [general, *self._regional_problems]
        return self._regional_problems

    @property
    def _regional_problems(self) -> list[str]:
        problems = [(pull.study, pull.region, pull.problem) for pull in self.pull.regions if pull.problem]
        problems += [(refit.study, refit.region, refit.detail) for refit in self.refits if refit.status == "failed"]
        return [f"{study} in {region}: {problem}" for study, region, problem in problems]

    def held_back(self, study: str, region: str) -> Refit | None:
        """A region whose pull went wrong keeps the fit that it has."""
        for pull in self.pull.regions:
            if (pull.study, pull.region) == (study, region) and pull.problem:
                return Refit(study, region, "waiting", "its pull did not succeed")
        return None


class RunFailedError(IdtrailError):
    """Part of a run failed. Everything else was done and published, as `run` says."""

    def __init__(self, run: Run) -> None:
        super().__init__("\n".join(run.problems))
        self.run = run
