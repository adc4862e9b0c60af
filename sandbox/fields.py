"""The `fields` parameter of version 2 of iNaturalist's API, which picks the parts of a reply."""

import json
import re
from typing import Any

from idtrail.sandbox.wire import RefusedError

Fields = dict[str, Any]

# Returned whether asked for or not. For any other object that is its `id`, so `geojson:!t` gives `{}`.
_REQUIRED = {"results": ("uuid",), "taxon_change": ("id", "type")}


def parse_fields(text: str) -> Fields:
    """Read `all`, a comma-separated list with dots for nesting, RISON or JSON."""
    fields: Fields = {}
    if re.fullmatch(r"[a-z_.,]*", text):
        for path in filter(None, text.split(",")):
            node = fields
            for name in path.split("."):
                node = node.setdefault(name, {})
        return fields
    if text.startswith("("):
        quoted = re.sub(r"(?<![!\w])'?(\w+)'?", r'"\1"', text)
        text = quoted.replace("!t", "true").replace("!f", "false").replace("(", "{").replace(")", "}")
    try:
        return _as_fields(json.loads(text))
    except ValueError:
        raise RefusedError(422, "invalid fields parameter") from None


def project(value: Any, fields: Fields, name: str = "results") -> Any:
    """Keep the fields named. An object that is named without fields of its own keeps little but its id."""
    if "all" in fields or not isinstance(value, list | dict):
        return value
    if isinstance(value, list):
        return [project(each, fields, name) for each in value]
    return {
        key: project(value[key], fields.get(key, {}), key)
        for key in (*_REQUIRED.get(name, ("id",)), *fields)
        if key in value
    }


def _as_fields(wanted: Any) -> Fields:
    # The real service looks only at the keys, so `!f` asks for a field just as `!t` does.
    if isinstance(wanted, dict):
        return {name: _as_fields(inner) for name, inner in wanted.items()}
    if isinstance(wanted, list):
        return {str(name): {} for name in wanted}
    return {wanted: {}} if isinstance(wanted, str) else {}
