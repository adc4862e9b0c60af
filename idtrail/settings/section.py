"""What every section of the settings shares: it is frozen, and refuses keys that it does not know."""

import difflib
from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator


class Section(BaseModel):
    model_config = ConfigDict(frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        if isinstance(given, dict) and (unknown := [key for key in given if key not in cls.model_fields]):
            raise ValueError("; ".join(f'unknown key "{key}" ({suggest(key, cls.model_fields)})' for key in unknown))
        return given


def suggest(word: str, known: Any) -> str:
    """A clause that offers the closest of the known words, or all of them."""
    if close := difflib.get_close_matches(word, list(known), n=1):
        return f'did you mean "{close[0]}"?'
    return f"choose from: {', '.join(known)}" if known else "none is defined"
