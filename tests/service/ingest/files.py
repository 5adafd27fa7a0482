"""Radar files written with the formats' own libraries, and one small storm to put in them."""

import io
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import h5py
import netCDF4
import numpy as np
from PIL import Image
from pyproj import Transformer

from raincast_service.ingest import ReadSettings, read_scans

NOON = datetime(2024, 6, 1, 12, tzinfo=UTC)
EPOCH = "seconds since 1970-01-01 00:00:00"
SHAPE = (18, 24)
CRS = "EPSG:3035"
BOUNDS = (4_000_000, 3_000_000, 4_024_000, 3_018_000)
X = BOUNDS[0] + 500 + 1000.0 * np.arange(SHAPE[1])
Y = BOUNDS[3] - 500 - 1000.0 * np.arange(SHAPE[0])
TO_DEGREES = Transformer.from_crs(CRS, "EPSG:4326", always_xy=True)
LONS, LATS = TO_DEGREES.transform(*np.meshgrid(X, Y))
MAPPING = {
    "grid_mapping_name": "lambert_azimuthal_equal_area",
    "latitude_of_projection_origin": 52.0,
    "longitude_of_projection_origin": 10.0,
    "false_easting": 4321000.0,
    "false_northing": 3210000.0,
    "semi_major_axis": 6378137.0,
    "inverse_flattening": 298.257222101,
}


def storm(seed=0):
    """Codes of dBZ = code / 2 - 32, where 0 is dry and 255 is unobserved."""
    rng = np.random.default_rng(seed)
    kind = rng.choice(3, SHAPE, p=[0.4, 0.5, 0.1])
    return np.choose(kind, [0, rng.integers(70, 200, SHAPE), 255]).astype(np.uint8)


def dbz_of(codes):
    return np.where(codes == 255, np.nan, codes / 2 - 32)


def mm_h_of(dbz):
    return np.where(dbz == -32, 0, (10 ** (dbz / 10) / 200) ** (1 / 1.6))


CODES = storm()
DBZ = dbz_of(CODES)
MM_H = mm_h_of(DBZ)


def read(data, time=None, **settings):
    return list(read_scans(data, ReadSettings(**settings), time))


def assert_same(dbz, expected=DBZ):
    np.testing.assert_allclose(dbz, expected, atol=1e-3)


def netcdf(
    values=DBZ, attrs=None, dims=("y", "x"), *, form="NETCDF4", file_attrs=None, chunks=None, **variables
):
    """`variables` are (dims, values, attributes), and add to or replace a sound file's; None drops one."""
    variables = {
        "x": (("x",), X, {"standard_name": "projection_x_coordinate", "units": "m"}),
        "y": (("y",), Y, {"standard_name": "projection_y_coordinate", "units": "m"}),
        "time": ((), NOON.timestamp(), {"standard_name": "time", "units": EPOCH}),
        "crs": ((), np.int32(0), MAPPING),
        "field": (dims, values, {"grid_mapping": "crs"} | ({"units": "dBZ"} if attrs is None else attrs)),
    } | variables
    with tempfile.TemporaryDirectory() as folder:
        with netCDF4.Dataset(path := Path(folder, "scan.nc"), "w", format=form) as file:
            file.setncatts(file_attrs or {})
            for name, (dims, values, attrs) in ((k, v) for k, v in variables.items() if v):
                values, attrs = np.asarray(values), dict(attrs)
                for dim, size in zip(dims, values.shape, strict=True):
                    if dim not in file.dimensions:
                        file.createDimension(dim, size)
                layout = {"chunksizes": chunks, "zlib": True} if chunks and name == "field" else {}
                variable = file.createVariable(
                    name, values.dtype, dims, fill_value=attrs.pop("_FillValue", None), **layout
                )
                variable.set_auto_maskandscale(False)
                variable.setncatts(attrs)
                variable[...] = values
        return path.read_bytes()


def odim(values=CODES, what=None, edit=None):
    """`edit` gets the open file, to change it."""
    (west, east), (south, north) = TO_DEGREES.transform(BOUNDS[::2], BOUNDS[1::2])
    scale = {"quantity": "DBZH", "gain": 0.5, "offset": -32.0, "nodata": 255.0, "undetect": 0.0}
    groups = {
        "what": {"object": np.bytes_("COMP"), "date": np.bytes_("20240601"), "time": "120000"},
        "where": {
            "projdef": "+proj=laea +lat_0=52 +lon_0=10 +x_0=4321000 +y_0=3210000 +ellps=GRS80",
            "xsize": SHAPE[1], "ysize": SHAPE[0], "xscale": 1000.0, "yscale": [1000.0],
            "LL_lon": west, "LL_lat": south, "UR_lon": east, "UR_lat": north,
        },
        "dataset1/what": {
            "startdate": "20240601", "starttime": "115500", "enddate": "20240601", "endtime": "120000",
        },
        "dataset1/data1/what": scale if what is None else what,
    }  # fmt: skip
    with h5py.File(buffer := io.BytesIO(), "w") as file:
        for name, attrs in groups.items():
            file.require_group(name).attrs.update(attrs)
        file["dataset1/data1/data"] = values
        if edit:
            edit(file)
    return buffer.getvalue()


def png(values=CODES, palette=None, **options):
    image = Image.fromarray(values)
    if palette is not None:
        image.putpalette(np.asarray(palette, np.uint8).tobytes())
    image.save(buffer := io.BytesIO(), "PNG", **options)
    return buffer.getvalue()


def geotiff(values=CODES, *, scale=(0.5, -32), units="dBZ", nodata=255, south_first=False):
    from rasterio import Affine, MemoryFile

    transform = Affine(1000, 0, BOUNDS[0], 0, *((1000, BOUNDS[1]) if south_first else (-1000, BOUNDS[3])))
    bands = values.reshape(-1, *SHAPE)
    profile = {"height": SHAPE[0], "width": SHAPE[1], "count": len(bands), "dtype": values.dtype}
    with MemoryFile() as memory:
        with memory.open(driver="GTiff", crs=CRS, transform=transform, nodata=nodata, **profile) as file:
            file.write(bands[:, ::-1] if south_first else bands)
            file.scales, file.offsets, file.units = ([part] * len(bands) for part in (*scale, units))
        return memory.read()
