"""When work runs, and where."""

from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt

from idtrail.settings.section import Section


def _time_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except KeyError, ValueError, OSError:
        raise ValueError(f'"{name}" is not a time zone, such as "Europe/Oslo"') from None
    return name


class Operations(Section):
    # Tells this workspace's deployments and events from another's on the same Prefect server.
    name: str = Field(default="", pattern=r"^[a-z0-9-]{0,40}$")
    timezone: Annotated[str, AfterValidator(_time_zone)] = "UTC"
    refresh_cron: str = "30 3 * * *"
    reconcile_cron: str = "30 12 * * 0"

    refit_verification_share: float = Field(default=0.001, ge=0, le=1)
    refit_record_share: float = Field(default=0.02, ge=0, le=1)
    refit_days: float = Field(default=7, ge=0)
    paused_regions: list[str] = []
    fit_minutes: float = Field(default=60, gt=0, le=100_000)
    overdue_hours: PositiveFloat = 36

    workers: PositiveInt | None = None
    dask_scheduler: str = ""
