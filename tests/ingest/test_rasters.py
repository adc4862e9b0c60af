import functools
import http.server
import threading

import numpy as np
import polars as pl
import pytest
import rasterio
from pyproj import Geod, Transformer

import idtrail
from idtrail.errors import SettingsError
from idtrail.ingest.geography.grids import cells_near
from idtrail.ingest.geography.layers import fetch_layers
from idtrail.ingest.geography.rasters import sample_raster
from idtrail.settings.studies import Covariate
from support.rasters import write_raster
from support.records import ident, observation, write_zip
from support.workspaces import configure, value


def sample(path, longitude, latitude, **options):
    points = pl.DataFrame({"longitude": longitude, "latitude": latitude}).cast(pl.Float64)
    return sample_raster(path, "raster", Covariate(raster="-", **options), points)


@pytest.mark.parametrize(
    ("crs", "west", "north", "size"), [("EPSG:4326", 5, 66, 0.01), ("EPSG:3035", 4.1e6, 4.7e6, 500)]
)
def test_values_are_those_that_rasterio_reads_point_by_point(tmp_path, crs, west, north, size):
    draw = np.random.default_rng(0)
    cells = draw.integers(1, 9999, (700, 1100)).astype("uint16")
    path = write_raster(
        tmp_path / "r.tif", cells, west=west, north=north, size=size, crs=crs, nodata=0, scale=0.1, offset=-273
    )
    x, y = west + draw.uniform(0, 1100 * size, 400), north - draw.uniform(0, 700 * size, 400)
    with rasterio.open(path) as raster:
        expected = np.ravel(list(raster.sample(zip(x, y, strict=True)))) * 0.1 - 273
    found = sample(path, *Transformer.from_crs(crs, "EPSG:4326", always_xy=True).transform(x, y))
    assert found["value"].to_numpy() == pytest.approx(expected)
    assert found["cell_size_m"].to_numpy() == pytest.approx(1113 if size < 1 else 500, rel=0.03)


def test_a_point_at_sea_takes_the_nearest_cell_with_data_within_the_cap(tmp_path):
    draw = np.random.default_rng(1)
    cells = np.where(draw.random((60, 60)) < 0.02, np.arange(3600.0).reshape(60, 60), -9999)
    path = write_raster(tmp_path / "r.tif", cells, west=10, north=63, size=0.05)
    longitude, latitude = draw.uniform(9.9, 13.1, 300), draw.uniform(59.9, 63.1, 300)
    rows, columns = np.nonzero(cells >= 0)
    found = sample(path, longitude, latitude, max_distance_km=8)
    assert 30 < found["value"].null_count() < 270
    for x, y, (got, metres, _) in zip(longitude, latitude, found.iter_rows(), strict=True):
        nearest_x, nearest_y = (
            np.clip(x, 10 + columns * 0.05, 10.05 + columns * 0.05),
            np.clip(y, 62.95 - rows * 0.05, 63 - rows * 0.05),
        )
        distances = Geod(ellps="WGS84").inv(np.full(len(rows), x), np.full(len(rows), y), nearest_x, nearest_y)[2]
        if got is None:
            assert distances.min() > 7_950
        else:
            assert metres == pytest.approx(distances.min(), rel=0.005, abs=1)
            assert distances[cells[rows, columns] == got][0] == pytest.approx(distances.min(), rel=0.005, abs=1)


@pytest.mark.parametrize("most", [10_000, 300])
def test_grid_cells_are_those_near_a_point_thinned_to_a_limit(tmp_path, most):
    path = write_raster(tmp_path / "r.tif", np.ones((400, 400)), west=4.1e6, north=4.7e6, size=1000, crs="EPSG:3035")
    to_degrees = Transformer.from_crs("EPSG:3035", "EPSG:4326", always_xy=True)
    x, y = np.array([4_200_500, 4_400_500]), np.array([4_600_500, 4_400_500])
    points = pl.DataFrame(dict(zip(("longitude", "latitude"), to_degrees.transform(x, y), strict=True)))
    cells = cells_near(path, points, 20_000, most)
    cell_x, cell_y = to_degrees.transform(
        cells["longitude"].to_numpy(), cells["latitude"].to_numpy(), direction="INVERSE"
    )
    assert np.hypot(cell_x[:, None] - x, cell_y[:, None] - y).min(axis=1).max() < (20_500 if most > 300 else 24_000)
    assert cell_x % 1000 == pytest.approx(500, abs=0.1)
    assert len(cells) == pytest.approx(2 * np.pi * 20**2 / (1 if most > 300 else 16), rel=0.15)


def test_a_raster_from_0_to_360_degrees_serves_western_points(tmp_path):
    path = write_raster(tmp_path / "r.tif", np.tile(np.arange(36.0), (18, 1)), west=0, north=90, size=10)
    assert sample(path, [-5, 5, 0], [0, 0, 90])["value"].to_list() == [35, 0, 0]


def test_a_missing_band_or_a_file_of_another_kind_is_named(tmp_path):
    path = write_raster(tmp_path / "r.tif", np.ones((2, 2)), west=0, north=2, size=1)
    with pytest.raises(SettingsError, match="no band 3"):
        sample(path, [1], [1], band=3)
    path.write_text("<html>")
    with pytest.raises(SettingsError, match="not a GeoTIFF"):
        sample(path, [1], [1])


@pytest.fixture
def file_server(tmp_path):
    asked = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            asked.append(self.path)

    (root := tmp_path / "served").mkdir()
    with http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=root)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield root, f"http://127.0.0.1:{server.server_port}", asked
        server.shutdown()


@pytest.mark.parametrize("raster", ["chelsa/bio12", "worldclim/10m/bio12", "{url}/own.tif"])
def test_a_remote_layer_is_downloaded_once(workspace, import_records, file_server, raster):
    root, url, asked = file_server
    tif = write_raster(root / "own.tif", np.full((4, 4), 812.0), west=9, north=62, size=1).read_bytes()
    (root / "bio12" / "1981-2010").mkdir(parents=True)
    (root / "bio12" / "1981-2010" / "CHELSA_bio12_1981-2010_V.2.1.tif").write_bytes(tif)
    (root / "base").mkdir()
    write_zip(root / "base" / "wc2.1_10m_bio.zip", {"wc2.1_10m_bio_1.tif": b"", "wc2.1_10m_bio_12.tif": tif})
    configure(
        workspace,
        f"""
        services.layers = {{ chelsa = "{url}", worldclim = "{url}" }}
        regions.here.place = 7
        covariates.rain.raster = "{raster.format(url=url)}"
        studies.s = {{ states = ["Larus canus"], regions = ["here"], covariates = ["rain"] }}
        """,
    )
    import_records(observation(1, ident("Larus canus")))
    with pytest.raises(SettingsError, match="has not been downloaded yet"):
        idtrail.refit(workspace)
    assert not asked
    for _ in range(2):
        fetch_layers(idtrail.Workspace.open(workspace))
    idtrail.publish(workspace)
    assert len(asked) == 1
    assert value(workspace, "select value from covariates") == 812
