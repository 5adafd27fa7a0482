"""Polar volumes of rain that is known at every place, written with the formats' own libraries."""

import io
import struct
import tarfile
import tempfile
import zlib
from datetime import UTC, datetime, timedelta
from pathlib import Path

import h5py
import netCDF4
import numpy as np

NOON = datetime(2024, 6, 1, 12, tzinfo=UTC)
SITE = 50.0, 10.0
AZIMUTHS = np.arange(360) + 0.5


def uniform(dbz):
    return lambda east, north: np.full(east.shape, dbz, float)


def disc(east_km, north_km, radius_km, dbz=40):
    return lambda east, north: np.where(np.hypot(east - east_km, north - north_km) <= radius_km, dbz, -32)


def gates(field, elevation=0.5, *, count=100, gate_km=1.0, azimuths=AZIMUTHS):
    """(ray, gate) values of `field(east, north)`. The ground lies as in Doviak and Zrnic's equation 2.28."""
    along, angle, earth = (np.arange(count) + 0.5) * gate_km, np.radians(elevation), 8494.7
    height = np.sqrt(along**2 + earth**2 + 2 * along * earth * np.sin(angle)) - earth
    ground = earth * np.arcsin(along * np.cos(angle) / (earth + height))
    turn = np.radians(azimuths)[:, None]
    return field(ground * np.sin(turn), ground * np.cos(turn))


def odim(sweeps, *, seconds=0, site=SITE, gate_km=1.0, edit=None):
    """`sweeps` has, by elevation, (ray, gate) dBZ or a dict of quantities. `edit` gets the open file."""
    start = NOON + timedelta(seconds=seconds)
    date, time = np.bytes_(f"{start:%Y%m%d}"), np.bytes_(f"{start:%H%M%S}")
    with h5py.File(written := io.BytesIO(), "w") as file:
        file.attrs["Conventions"] = np.bytes_("ODIM_H5/V2_2")
        kind = np.bytes_("PVOL" if len(sweeps) > 1 else "SCAN")
        file.create_group("what").attrs.update(object=kind, date=date, time=time, source=np.bytes_("NOD:xx"))
        file.create_group("where").attrs.update(lat=site[0], lon=site[1], height=100.0)
        for number, (elevation, fields) in enumerate(sweeps.items(), 1):
            sweep = file.create_group(f"dataset{number}")
            sweep.create_group("what").attrs.update(
                startdate=date, starttime=time, enddate=date, endtime=time
            )
            fields = fields if isinstance(fields, dict) else {"DBZH": fields}
            for index, (quantity, values) in enumerate(fields.items(), 1):
                gain, offset = (0.005, 0.0) if quantity in ("RHOHV", "QIND") else (0.5, -32.0)
                codes = np.where(np.isnan(values), 255, np.round((values - offset) / gain)).astype(np.uint8)
                sweep.create_dataset(f"data{index}/data", data=codes, compression="gzip")
                sweep.create_group(f"data{index}/what").attrs.update(
                    quantity=np.bytes_(quantity), gain=gain, offset=offset, nodata=255.0, undetect=0.0
                )
            rays, count = values.shape
            sweep.create_group("where").attrs.update(
                elangle=float(elevation), nrays=rays, nbins=count, rscale=gate_km * 1000, rstart=0.0, a1gate=0
            )
        if edit:
            edit(file)
    return written.getvalue()


def cfradial(sweeps, *, azimuths=AZIMUTHS, form="NETCDF4", name="reflectivity"):
    """CfRadial 1. It has one fill value, for gates with no echo and for those that were not observed.

    The lowest sweep starts at noon, if it has 360 rays or is the first.
    """
    values = np.concatenate(list(sweeps.values()))
    firsts = np.arange(len(sweeps), dtype="i4") * len(azimuths)
    variables = {
        "time": (
            ("time",),
            np.arange(len(values)) / 20 - 18 * np.argmin(list(sweeps)),
            {"units": "seconds since 2024-06-01T12:00:00Z"},
        ),
        "range": (("range",), (np.arange(values.shape[1]) + 0.5) * 1000, {"units": "meters"}),
        "azimuth": (("time",), np.tile(azimuths, len(sweeps)), {}),
        "elevation": (("time",), np.repeat(list(sweeps), len(azimuths)).astype(float), {}),
        "fixed_angle": (("sweep",), np.zeros(len(sweeps)), {}),  # which is wrong, as it can be
        "sweep_number": (("sweep",), np.arange(len(sweeps), dtype="i4"), {}),
        "sweep_mode": (("sweep", "text"), np.array([list("azimuth_surveillance")] * len(sweeps), "S1"), {}),
        "sweep_start_ray_index": (("sweep",), firsts, {}),
        "sweep_end_ray_index": (("sweep",), firsts + np.int32(len(azimuths) - 1), {}),
        "latitude": ((), np.array(SITE[0]), {}),
        "longitude": ((), np.array(SITE[1]), {}),
        "altitude": ((), np.array(100.0), {}),
        name: (("time", "range"), np.where(values > -32, values, -9999).astype("f4"), {"units": "dBZ"}),
    }
    with tempfile.TemporaryDirectory() as folder:
        with netCDF4.Dataset(path := Path(folder, "volume.nc"), "w", format=form) as file:
            file.Conventions = "CF/Radial"
            for key, (dims, data, attrs) in variables.items():
                for dim, size in zip(dims, data.shape, strict=True):
                    if dim not in file.dimensions:
                        file.createDimension(dim, size)
                variable = file.createVariable(
                    key, data.dtype, dims, fill_value=-9999 if key == name else None
                )
                variable.setncatts(attrs)
                variable[...] = data
        return path.read_bytes()


def rainbow(dbz):
    def blob(number, values):
        packed = struct.pack(">I", values.nbytes) + zlib.compress(values.tobytes())
        return b'<BLOB blobid="%d" size="%d" compression="qt">\n%b\n</BLOB>\n' % (number, len(packed), packed)

    header = """<volume version="5.36.5" datetime="2024-06-01T12:00:00" type="vol">
    <sensorinfo type="rainscanner" id="X" name="X"><lon>10</lon><lat>50</lat><alt>100</alt></sensorinfo>
    <scan name="a.vol" time="12:00:00" date="2024-06-01">
    <pargroup refid="sdfbase"><numele>1</numele></pargroup>
    <slice refid="0"><posangle>0.5</posangle><anglestep>1</anglestep><antspeed>18</antspeed>
    <stoprange>100</stoprange><start_range>0</start_range><rangestep>1</rangestep>
    <slicedata time="12:00:00" date="2024-06-01">
    <rayinfo refid="startangle" blobid="0" rays="360" depth="16"/>
    <rawdata blobid="1" rays="360" type="dBZ" bins="100" min="-31.5" max="95.5" depth="8"/>
    </slicedata></slice></scan></volume>\n<!-- END XML -->\n"""
    starts = np.round(np.arange(360) * 65536 / 360).astype(">u2")
    return header.encode() + blob(0, starts) + blob(1, (dbz * 2 + 64).astype("u1"))


def gamic(dbz):
    names = "azimuth_start", "azimuth_stop", "elevation_start", "elevation_stop", "timestamp"
    rays = np.rec.fromarrays(
        [AZIMUTHS - 0.5, AZIMUTHS + 0.5, *np.full((2, 360), 0.5), np.full(360, int(NOON.timestamp() * 1e6))],
        names=names,
    )
    with h5py.File(written := io.BytesIO(), "w") as file:
        file.create_group("what").attrs.update(sets=1, object="PVOL")
        file.create_group("where").attrs.update(lat=SITE[0], lon=SITE[1], height=100.0)
        file.create_group("scan0/what").attrs["scan_type"] = "PPI"
        file.create_group("scan0/how").attrs.update(
            elevation=0.5, bin_count=100, range_samples=8, range_step=125.0, timestamp=NOON.isoformat()
        )
        file["scan0/ray_header"], file["scan0/moment_0"] = rays, (dbz * 2 + 64).astype("u1")
        file["scan0/moment_0"].attrs.update(
            moment="Zh",
            format="UV8",
            unit="dBZ",
            dyn_range_min=np.float32(-31.5),
            dyn_range_max=np.float32(95.5),
        )
    return written.getvalue()


def furuno(dbz):
    """SCNX, with only the items of its header that place the gates."""
    header, noon = bytearray(156), struct.pack("<H6B", 2024, 6, 1, 12, 0, 0, 0)
    struct.pack_into("<HH8s8s6x3i", header, 0, 156, 10, noon, noon, 5_000_000, 1_000_000, 10_000)
    struct.pack_into("<5H", header, 96, 1, 30, 360, 100, 1000)
    struct.pack_into("<H2x8s", header, 136, 2, noon)
    angles = np.stack(np.broadcast_arrays(0, AZIMUTHS * 100, 50, 0), 1)
    return (
        bytes(header) + np.hstack([angles, np.where(dbz > -32, dbz * 100 + 32768, 0)]).astype("<u2").tobytes()
    )


def datamet(dbz):
    files = {
        "navigation.txt": b"orig_lat=50\norig_lon=10\norig_alt=100",
        "archiviation.txt": b"dt_acq=2024-06-01-1200\nelevation_number=1\nmeasure=CZ\nmeasure=UZ\n"
        b"scan_type=VOLUME\norigin=X",
    }
    for moment in ("CZ", "UZ"):
        files |= {
            f"{moment}/calibration.txt": b"offset=-32\nslope=0.5",
            f"{moment}/1/calibration.txt": b"offset=-32\nslope=0.5",
            f"{moment}/1/generic.txt": b"nlines=360\nncols=100\nbitplanes=8",
            f"{moment}/1/navigation.txt": b"Rangeoff=500\nRangeres=1000\nAzoff=0.5\nAzres=1\nEloff=0.5",
            f"{moment}/1/SCAN.dat": (dbz * 2 + 64).astype("u1").tobytes(),
        }
    with tarfile.open(fileobj=(written := io.BytesIO()), mode="w:gz") as archive:
        for name, data in files.items():
            (member := tarfile.TarInfo(f"./{name}")).size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return written.getvalue()
