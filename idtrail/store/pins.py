"""Where pinned states are kept, and what each says of itself."""

import re
from datetime import datetime
from pathlib import Path

import msgspec

from idtrail.errors import InputError, WorkspaceError
from idtrail.workspace import Workspace

PIN_FILE = "pin.json"


class Pin(msgspec.Struct, frozen=True):
    # That of its folder, which may have been renamed.
    name: str
    pinned_at: datetime
    snapshot_id: str
    is_simulated: bool
    fit_ids: list[str]


def pin_folder(workspace: Workspace, name: str) -> Path:
    if not re.fullmatch(r"\w[\w .-]{0,59}", name):
        raise InputError(
            f"{name!r} cannot name a pin. Use up to 60 letters, digits, spaces, dots and hyphens, "
            "starting with a letter or a digit."
        )
    return workspace.pins / name


def list_pins(workspace: Workspace | str | Path = ".") -> list[Pin]:
    """The workspace's pins, oldest first."""
    files = Workspace.open(workspace).pins.glob(f"*/{PIN_FILE}")
    return sorted(map(_read, files), key=lambda pin: pin.pinned_at)


def find_pin(workspace: Workspace, name: str) -> Pin:
    if not (path := pin_folder(workspace, name) / PIN_FILE).is_file():
        raise InputError(f'There is no pin "{name}". `idtrail pin` lists those that there are.')
    return _read(path)


def _read(path: Path) -> Pin:
    try:
        return msgspec.structs.replace(msgspec.json.decode(path.read_bytes(), type=Pin), name=path.parent.name)
    except msgspec.DecodeError as error:
        raise WorkspaceError(f"{path} is damaged ({error}). Restore it from a copy, or delete its folder.") from error
