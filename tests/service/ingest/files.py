"""Radar files written with the formats' own libraries, and one small storm to put in them."""

import io
import struct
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
    return _hdf5(groups, "dataset1/data1/data", values, edit)


def knmi(values=CODES, parameter="REFLECTIVITY_[DBZ]", formula="GEO = 0.5 * PV + -32.0", edit=None):
    """The Earth's axes are in km, as in KNMI's own files."""
    proj = "+proj=laea +lat_0=52 +lon_0=10 +a=6378.137 +b=6356.752 +x_0=4321 y_0=3210"
    groups = {
        "overview": {
            "product_datetime_start": [b"01-JUN-2024;11:55:00.000"],
            "product_datetime_end": [b"01-JUN-2024;12:00:00.000"],
        },
        "geographic": {
            "geo_column_offset": [4000.0], "geo_row_offset": [-3018.0], "geo_dim_pixel": "KM,KM",
            "geo_pixel_size_x": [1.0], "geo_pixel_size_y": [-1.0], "geo_pixel_def": "LU",
            "geo_number_rows": [SHAPE[0]], "geo_number_columns": [SHAPE[1]],
        },
        "geographic/map_projection": {"projection_proj4_params": np.bytes_(proj)},
        "image1": {"image_geo_parameter": np.bytes_(parameter)},
        "image1/calibration": {
            "calibration_formulas": formula, "calibration_missing_data": 0, "calibration_out_of_image": 65535,
        },
    }  # fmt: skip
    return _hdf5(groups, "image1/image_data", values, edit)


def setting(group, **attrs):
    """An `edit` that sets attributes."""
    return lambda file: file.require_group(group).attrs.update(attrs)


def radolan(values, product="RY", *, precision="E-02", minutes=5, version=3, more=""):
    """`values` are north first."""
    rows, cols = values.shape
    rest = f"VS{version:2}SW   2.28.1PR {precision}INT{minutes:4}GP{rows:4}x{cols:4}{more}MS 10<boo,umd> \x03"
    size = 26 + len(rest) + values.nbytes
    return f"{product}011200100000624BY{size:7}{rest}".encode() + values[::-1].tobytes()


def grib(
    values,
    parameter=(209, 10, 0),
    *,
    minute=0,
    lead=0,
    period=None,
    process=8,
    south_first=False,
    statistic=1,
    length=None,
    end=None,
    member=False,
    process_id=97,
    data_type=7,
):
    """One message on a grid of 0.01 degrees from 50 N, 100 W, in tenths. NaN is left out by a bitmap.

    It is written from the WMO's templates 3.0, 4.0 or 4.8, and 5.0. `lead` and `period` are minutes.
    `length` and `end` replace what `period` gives, and a `member` of an ensemble has 4.1 or 4.11.
    """
    rows, cols = values.shape
    values = (values[::-1] if south_first else values).ravel()
    present = ~np.isnan(values)
    tenths = np.round(values[present] * 10)
    lats = [50_000_000, 50_000_000 - 10_000 * (rows - 1)][:: -1 if south_first else 1]
    lons = [260_000_000, 260_000_000 + 10_000 * (cols - 1)]
    product = struct.pack(
        ">5BHBBIBBIBBI", *parameter[1:], process, 0, process_id, 0, 0, 0, lead, 102, 0, 0, 255, 0, 0
    )
    product += bytes([3, 1, 20]) * member
    if period:
        end = end or divmod(12 * 60 + minute + lead + period, 60)
        product += struct.pack(
            ">H6BI3BIBI", 2024, 6, 1, *end, 0, 1, 0, statistic, 2, 0, length or period, 255, 0
        )
    sections = {
        1: struct.pack(">HH3BH7B", 161, 0, 2, 1, 3, 2024, 6, 1, 12, minute, 0, 0, data_type),
        3: struct.pack(">BIBBHB15x4I", 0, values.size, 0, 0, 0, 6, cols, rows, 0, 2**32 - 1)
        + struct.pack(">IIB4IB", lats[0], lons[0], 48, lats[1], lons[1], 10_000, 10_000, 64 * south_first),
        4: struct.pack(">HH", 0, (11 if member else 8) if period else int(member)) + product,
        5: struct.pack(">IHfHHBB", tenths.size, 0, tenths.min(), 0, 1, 16, 0),
        6: b"\xff" if present.all() else b"\x00" + np.packbits(present).tobytes(),
        7: (tenths - tenths.min()).astype(">u2").tobytes(),
    }
    body = b"".join(struct.pack(">IB", len(part) + 5, number) + part for number, part in sections.items())
    return b"GRIB" + struct.pack(">2xBBQ", parameter[0], 2, len(body) + 20) + body + b"7777"


def translated(data, driver, **options):
    """As `gdal_translate` would write it."""
    import rasterio.shutil

    with rasterio.MemoryFile(data) as source, rasterio.MemoryFile() as target:
        rasterio.shutil.copy(source.name, target.name, driver=driver, **options)
        return target.read()


def pgm(values=CODES, maximum=255, comments=""):
    header = f"P5\n{comments}{values.shape[1]} {values.shape[0]}\n{maximum}\n"
    return header.encode() + values.astype("u1" if maximum < 256 else ">u2").tobytes()


def gif(values=CODES, palette=None, **options):
    return png(values, palette, format="GIF", optimize=False, **options)


def png(values=CODES, palette=None, format="PNG", **options):
    image = Image.fromarray(values)
    if palette is not None:
        image.putpalette(np.asarray(palette, np.uint8).tobytes())
    image.save(buffer := io.BytesIO(), format, **options)
    return buffer.getvalue()


def geotiff(values=CODES, *, scale=(0.5, -32), units="dBZ", nodata=255, south_first=False, **options):
    from rasterio import Affine, MemoryFile

    transform = Affine(1000, 0, BOUNDS[0], 0, *((1000, BOUNDS[1]) if south_first else (-1000, BOUNDS[3])))
    bands = values.reshape(-1, *values.shape[-2:])
    profile = {"height": bands.shape[1], "width": bands.shape[2], "count": len(bands), "dtype": values.dtype}
    profile |= {"crs": CRS, "transform": transform, "nodata": nodata} | options
    with MemoryFile() as memory:
        with memory.open(driver="GTiff", **profile) as file:
            file.write(bands[:, ::-1] if south_first else bands)
            file.scales, file.offsets, file.units = ([part] * len(bands) for part in (*scale, units))
        return memory.read()


def _hdf5(groups, path, values, edit):
    with h5py.File(buffer := io.BytesIO(), "w") as file:
        for name, attrs in groups.items():
            file.require_group(name).attrs.update(attrs)
        file[path] = values
        if edit:
            edit(file)
    return buffer.getvalue()
