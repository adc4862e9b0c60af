"""How photos are fetched and scored."""

from typing import Literal

from pydantic import Field, PositiveFloat, PositiveInt

from idtrail.settings.section import Section


class Scoring(Section):
    enabled: bool = True
    # A model's name on huggingface.co, or a folder, relative to the workspace.
    backbone: str = Field(default="facebook/dinov2-base", min_length=1)
    device: Literal["auto", "cpu", "cuda"] = "auto"
    retrain_days: PositiveFloat = 30
    photos_per_record: int = Field(default=3, ge=1, le=20)
    photos_per_run: PositiveInt = 20_000
    use_reserved_photos: bool = False
