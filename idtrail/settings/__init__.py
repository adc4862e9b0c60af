"""`idtrail.toml`: what a workspace studies, where, and how it reaches the services."""

import re
import tomllib
from pathlib import Path
from typing import Self

from pydantic import PositiveInt, ValidationError, model_validator

from idtrail.errors import SettingsError
from idtrail.settings.operations import Operations
from idtrail.settings.privacy import Privacy
from idtrail.settings.scoring import Scoring
from idtrail.settings.section import Section, suggest
from idtrail.settings.services import Services, Sync
from idtrail.settings.studies import RESERVED_NAMES, Covariate, Region, Study

MAX_BYTES = 1 << 20


def load_settings(path: Path) -> Settings:
    """Read and validate a settings file. Every fault found is named in one error."""
    if path.stat().st_size > MAX_BYTES:
        raise SettingsError(f"{path} is over {MAX_BYTES >> 20} MB. Put long lists of names in files of their own.")
    try:
        return Settings.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise SettingsError(f"{path} is not valid TOML in UTF-8: {error}") from error
    except RecursionError as error:
        raise SettingsError(f"{path} nests too deeply to be settings. Check its brackets.") from error
    except ValidationError as error:
        faults = [
            ": ".join(filter(None, [".".join(map(str, fault["loc"])), fault["msg"].removeprefix("Value error, ")]))
            for fault in error.errors()
        ]
        raise SettingsError(f"{path}: {'; '.join(faults)}") from error


class Settings(Section):
    simulated: bool = False
    keep_fits: PositiveInt = 10
    local_names: Path | None = None
    privacy: Privacy = Privacy()
    services: Services = Services()
    sync: Sync = Sync()
    scoring: Scoring = Scoring()
    operations: Operations = Operations()
    regions: dict[str, Region] = {}
    covariates: dict[str, Covariate] = {}
    studies: dict[str, Study] = {}

    @model_validator(mode="after")
    def _references_resolve(self) -> Self:
        for name in self.covariates:
            if not re.fullmatch(r"(?!(?i:score_))[A-Za-z]\w*", name) or name.lower() in RESERVED_NAMES:
                raise ValueError(
                    f'covariates.{name}: use letters, digits and "_", and none of '
                    f"{', '.join(sorted(RESERVED_NAMES))} or score_..."
                )
        for name, study in self.studies.items():
            for key in ("regions", "covariates"):
                defined = getattr(self, key)
                for used in getattr(study, key):
                    if used not in defined:
                        raise ValueError(f"studies.{name}.{key}: there is no [{key}.{used}] ({suggest(used, defined)})")
        return self
