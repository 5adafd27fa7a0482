"""What a release has stored must open in every later one. Never write format_1.json again to mend this."""

import json
from base64 import b64decode
from pathlib import Path

from harness import Service, at, iso, netcdf


def test_a_region_stored_in_format_1_opens(redis_server):
    """It holds three scans of 16x130: four rows unobserved, four of 2 mm/h, and four pixels of 12 mm/h."""
    for key, value in json.loads(Path(__file__).with_name("format_1.json").read_text()).items():
        if isinstance(value, str):
            redis_server.client.set(key, value)
        else:
            redis_server.client.hset(key, mapping={field: b64decode(data) for field, data in value.items()})
    redis_server.client.sadd("raincast:regions", "kept")

    with Service("--no-worker", redis_url=redis_server.url) as service:
        region = service.region("kept")
        assert service.http.get(region.path).json()["zr"]["a"] == 256
        assert region.json("forecast")["issued_at"] == iso(at(2))
        assert region.counts() == {(2, 5): [524, 0, 0, 1036], (5, 5): [4, 0, 0, 1556]}
        assert region.json("point", row=0, col=0)["observed"][0]["mm_h"] is None

        point = region.json("point", lat=0.91, lon=11.29)
        assert [entry["mm_h"] for entry in point["observed"]] == [12, 12, 12]
        assert [
            (round(lead["mm_h"], 1), round(lead["accumulation_mm"], 2), lead["probability"])
            for lead in point["forecast"]
        ] == [(12, 1, [1, 1]), (12, 2, [1, 1])]

        assert region.post(netcdf(region.dataset("frames.nc").rain_rate[:1], [at(3)])).status_code == 202
        assert len(region.json("frames")["frames"]) == 4
