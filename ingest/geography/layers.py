"""Where a covariate's raster is: a local file, or an address or named layer that is cached in the workspace."""

import re
import shutil
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from idtrail.digest import digest
from idtrail.errors import SettingsError
from idtrail.files import move_durably
from idtrail.settings.services import Layers
from idtrail.workspace import Workspace

_NAMED = re.compile(r"(?i)(?:chelsa|worldclim/(?P<size>10m|5m|2\.5m|30s))/bio_?(?P<number>\d\d?)")


@dataclass(frozen=True)
class Layer:
    path: Path
    url: str | None = None
    member: str | None = None
    # Where the median must lie. Publishers have changed the scaling of these layers without notice.
    plausible: tuple[float, float] | None = None

    def check(self, name: str, median: object) -> None:
        if self.plausible and isinstance(median, float) and not self.plausible[0] <= median <= self.plausible[1]:
            raise SettingsError(
                f"covariates.{name}: the layer's median at these records is {median:g}, which is not plausible, "
                "so its scale tags are wrong. Correct a copy of the file, and give that copy's path."
            )


def locate(workspace: Workspace, name: str) -> Layer:
    """Where a covariate's raster is or will be. A local file that is not there is an error."""
    raster = workspace.settings.covariates[name].raster
    url, member, plausible = raster, None, None
    if (named := _NAMED.fullmatch(raster)) and 1 <= (number := int(named["number"])) <= 19:
        url, member = _address(workspace.settings.services.layers, number, named["size"])
        plausible = {1: (-60.0, 40.0), 12: (0.0, 12_000.0)}.get(number)
    elif not re.match("https?://", raster):
        path = workspace.root / Path(raster).expanduser()
        if not path.is_file():
            raise SettingsError(
                f"covariates.{name}: there is no file {path}. Give a GeoTIFF's path or address, "
                "or a layer such as chelsa/bio12 or worldclim/10m/bio12."
            )
        return Layer(path)
    # A named layer is the same from any mirror.
    return Layer(
        workspace.cache / "rasters" / f"{digest(raster.lower() if named else raster)}.tif",
        url,
        member,
        plausible,
    )


def fetch_layers(workspace: Workspace) -> None:
    """Download the rasters that studies use and the workspace lacks."""
    settings = workspace.settings
    layers = {name: locate(workspace, name) for study in settings.studies.values() for name in study.covariates}
    if all(layer.path.exists() for layer in layers.values()):
        return
    from idtrail.ingest.geography.rasters import open_raster
    from idtrail.ingest.pulling.http import client_for
    from idtrail.tabular.source import Source

    with workspace.scratch() as scratch:
        for name, layer in layers.items():
            if layer.url is None or layer.path.exists():
                continue
            # One WorldClim archive holds all 19 layers, and is fetched once for those in use.
            fetched = scratch / digest(layer.url) / (layer.url.split("?")[0].rsplit("/", 1)[-1] or "raster")
            if not fetched.exists():
                client, path = client_for(layer.url, settings.services.contact)
                with closing(client):
                    client.download(path, fetched)
            unpacked = scratch / layer.path.name
            with Source(fetched, layer.member).open() as stream, unpacked.open("wb") as file:
                shutil.copyfileobj(stream, file)
            with open_raster(unpacked, f"covariates.{name}: {layer.url}"):
                move_durably(unpacked, layer.path)


def _address(bases: Layers, number: int, size: str | None) -> tuple[str, str | None]:
    if size:
        return f"{bases.worldclim}/base/wc2.1_{size}_bio.zip", f"wc2.1_{size}_bio_{number}.tif"
    return f"{bases.chelsa}/bio{number:02}/1981-2010/CHELSA_bio{number:02}_1981-2010_V.2.1.tif", None
