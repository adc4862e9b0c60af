"""How the services are reached, and kept in step with."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt

from idtrail.settings.section import Section

CHECKLISTS = {
    "col": "7ddf754f-d193-4cc9-b351-99906754a03b",
    "backbone": "d7dddbf4-2cf0-4f39-9b2a-bb099caae36c",
}


def _address(url: str) -> str:
    if not re.fullmatch(r"https?://[^\s/@]+(/\S*)?", url):
        raise ValueError("must be an address that starts with https:// or http://, with no login in it")
    # The clients add the API version themselves.
    return re.sub(r"(/v[12])?/*$", "", url)


type Address = Annotated[str, AfterValidator(_address)]


class Pace(Section):
    requests_per_minute: PositiveFloat
    timeout_seconds: PositiveFloat = 60
    attempts: PositiveInt = 6
    retry_seconds: float = Field(default=2, ge=0)


class Service(Pace):
    url: Address


class INaturalist(Service):
    # Clients are asked to stay within 60 a minute and 10,000 a day, and are throttled even there.
    url: Address = "https://api.inaturalist.org"
    requests_per_minute: PositiveFloat = 50
    requests_per_day: PositiveInt = 9_000


class Gbif(Service):
    url: Address = "https://api.gbif.org"
    requests_per_minute: PositiveFloat = 120
    checklist: Literal["col", "backbone"] = "col"
    # GBIF asks for a download once a search would take 15 minutes: about this many records.
    download_above: int = Field(default=100_000, ge=0)
    download_wait_minutes: float = Field(default=30, ge=0)

    @property
    def checklist_key(self) -> str:
        return CHECKLISTS[self.checklist]


class Media(Pace):
    hosts: list[str] = ["inaturalist-open-data.s3.amazonaws.com", "static.inaturalist.org"]
    # Serves the hosts' photos in their place, under the same paths.
    mirror: Address | None = None
    requests_per_minute: PositiveFloat = 300
    attempts: PositiveInt = 4
    # Over 5 GB in an hour or 24 GB in a day risks a permanent block. Any 24 hours touch two of our days.
    gigabytes_per_hour: PositiveFloat = 4
    gigabytes_per_day: PositiveFloat = 10
    max_photo_megabytes: PositiveFloat = 5


class Layers(Section):
    chelsa: Address = "https://os.unil.cloud.switch.ch/chelsa02/chelsa/global/bioclim"
    worldclim: Address = "https://geodata.ucdavis.edu/climate/worldclim/2_1"


class Services(Section):
    contact: str = Field(default="", pattern=r"^[ -~]*$")
    inaturalist: INaturalist = INaturalist()
    gbif: Gbif = Gbif()
    media: Media = Media()
    layers: Layers = Layers()


class Sync(Section):
    overlap_hours: float = Field(default=1, ge=0)
    reconcile_days: float = Field(default=7, ge=0)
    reread_records: int = Field(default=100_000, ge=0)
    max_shrink: float = Field(default=0.3, gt=0, le=1)
