import rasterio


def write_raster(path, cells, *, west, north, size, crs="EPSG:4326", nodata=-9999, scale=1.0, offset=0.0):
    height, width = cells.shape
    transform = rasterio.Affine(size, 0, west, 0, -size, north)
    profile = {"width": width, "height": height, "count": 1, "dtype": cells.dtype, "crs": crs, "nodata": nodata}
    with rasterio.open(path, "w", driver="GTiff", transform=transform, **profile) as raster:
        raster.write(cells, 1)
        raster.scales, raster.offsets = [scale], [offset]
    return path
