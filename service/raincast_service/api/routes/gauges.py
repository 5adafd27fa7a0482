"""Rain gauges: their readings in, and each gauge beside the radar out."""

from functools import partial

from fastapi import APIRouter, Request, Response

from raincast_service.api.common import RegionName, cached, services
from raincast_service.api.policy import Policy
from raincast_service.api.routes.frames import receive
from raincast_service.gauges import store as gauges_store
from raincast_service.gauges.rules.intake import GaugesReceipt, parse_file
from raincast_service.gauges.rules.report import GaugesResponse

router = APIRouter(tags=["gauges"])

MAX_BYTES = 128 * 2**20

_READING = {
    "id": "mill",
    "lat": 52.2,
    "lon": 5.3,
    "time": "2024-06-01T14:00Z",
    "minutes": 60,
    "depth_mm": 4.2,
}
_CSV = f"{','.join(_READING)}\n{','.join(map(str, _READING.values()))}\n"
BODY = {
    "required": True,
    "content": {
        "application/json": {"schema": {"type": "array", "items": {"type": "object"}}, "example": [_READING]},
        "text/csv": {"schema": {"type": "string"}, "example": _CSV},
    },
}


@router.post("/v1/regions/{region}/gauges", status_code=202, openapi_extra={"requestBody": BODY})
@Policy(max_bytes=MAX_BYTES)
async def post_gauges(request: Request, region: RegionName) -> GaugesReceipt:
    """Add readings, as CSV or a JSON list: all of them, or none. `time` is the end of a reading's `minutes`.

        curl --data-binary @readings.csv -H 'Content-Type: text/csv' http://127.0.0.1:8000/v1/regions/demo/gauges

    Order does not matter. Another reading for the same gauge and period corrects the first. `status` is
    `pending` until totals, forecast and warnings reflect them.
    """
    shared = services(request)
    await shared.cache.get(region)
    with shared.uploads.slot() as folder:
        await receive(request, folder / "upload")
        readings = await shared.uploads.pool.run(parse_file, folder / "upload")
        receipt = await gauges_store.add_readings(shared.store, region, readings)
    shared.cache.forget(region)
    return receipt


@router.get("/v1/regions/{region}/gauges", response_model=GaugesResponse)
async def get_gauges(request: Request, region: RegionName) -> Response:
    """Each gauge beside the radar over the last 25 hours, and how much the adjustment gains on the radar."""
    store = services(request).store
    gauges = (await store.region(region)).gauges
    version = str(gauges and gauges.report_version)
    return await cached(request, version, partial(gauges_store.read_report, store, region))


@router.delete("/v1/regions/{region}/gauges", status_code=204)
async def delete_gauges(request: Request, region: RegionName) -> None:
    """Forget every gauge and reading, and with them their adjustment."""
    await gauges_store.forget(services(request).store, region)
    services(request).cache.forget(region)
