"""What a study can have fitted in each region. Each analysis is a `Job`, and is scheduled like every other."""

from idtrail.settings.studies import Analysis
from idtrail.steps.analyses.bias import BiasJob
from idtrail.steps.analyses.job import Job
from idtrail.steps.analyses.misclassification import FitJob
from idtrail.steps.analyses.occupancy import OccupancyJob

JOBS: dict[Analysis, type[Job]] = {"misclassification": FitJob, "occupancy": OccupancyJob, "bias": BiasJob}
