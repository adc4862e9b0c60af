"""Whether a region's first pull has finished. Until then it holds the oldest records, and few corrections."""

import msgspec

from idtrail.workspace import Workspace


class Coverage(msgspec.Struct, omit_defaults=True):
    scope: str = ""
    is_partial: bool = False


def cursor_name(study: str, region: str) -> str:
    return f"coverage/{study}/{region}"


def is_partly_pulled(workspace: Workspace, study: str, region: str) -> bool:
    return msgspec.convert(workspace.manifest().cursors.get(cursor_name(study, region), {}), Coverage).is_partial
