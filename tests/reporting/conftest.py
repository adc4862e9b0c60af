import shutil

import pytest


@pytest.fixture
def fitted(fitted_original, workspace):
    """A copy to change."""
    return shutil.copytree(fitted_original, workspace, symlinks=True, ignore=shutil.ignore_patterns("world.*"))


@pytest.fixture
def append_settings():
    def append(folder, text):
        with (folder / "idtrail.toml").open("a", encoding="utf-8") as settings:
            settings.write(f"\n{text}\n")

    return append
