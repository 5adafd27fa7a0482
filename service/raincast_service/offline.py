"""One forecast with no Redis, by the same rules as a region's."""

from collections.abc import Iterable
from datetime import timedelta
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from raincast import cf
from raincast.quality import Summary
from raincast_service import tiles
from raincast_service.errors import RaincastError
from raincast_service.fields.members import Members
from raincast_service.forecasting.job import forecast_region, make_forecast
from raincast_service.ingest import Scan
from raincast_service.products.maps import picture
from raincast_service.products.netcdf import ensemble, writers
from raincast_service.products.netcdf.export import Cut
from raincast_service.region.feed import Conflict, Feed
from raincast_service.region.records import Frame, utc
from raincast_service.region.settings import RegionSettings
from raincast_service.region.state import Region
from raincast_service.tiles.scans import SUMMARY, believed, pack, unpack_summary

if TYPE_CHECKING:
    from raincast import Nowcaster


class Offline:
    def __init__(self, settings: RegionSettings, scans: Iterable[Scan]) -> None:
        region = Region(name="offline", settings=settings)
        held: dict[str, tiles.Tiles] = {}
        clutter = None
        self.left_out: list[str] = []  # why, for each scan that does not belong

        def summary(frame: Frame) -> Summary:
            return unpack_summary(held[frame.stack][SUMMARY], region.grid)

        for scan in scans:
            feed = Feed.of(scan)
            if region.feed and (misfit := region.feed.misfit(feed)):
                raise RaincastError(f"the scan of {scan.time:%FT%TZ} {misfit}")
            clutter, repairs = region.clean(
                clutter, scan.dbz, round(scan.time.timestamp()), scan.grid, scan.beam
            )
            frame, packed = pack(scan, repairs)
            held[frame.stack] = packed
            try:
                region.admit(feed, [frame], [frame.time], summary)
            except Conflict as error:
                self.left_out.append(str(error).partition(". ")[0])
            for stack in held.keys() - region.stacks:
                del held[stack]
        if (step := region.step) is None or region.lacks():
            raise RaincastError(region.lacks())
        self._region, self._zr = region, region.scoring.zr
        self.step = step
        self.scans = {
            frame.time: believed(frame, held[frame.stack], region.grid.shape)
            for frame in region.inputs(step)
            if frame
        }
        self.issued_at = utc(max(self.scans))
        self._valid_times = [max(self.scans) + lead * step for lead in range(1, settings.leads + 1)]

    def write_netcdf(self, nowcaster: Nowcaster, path: Path) -> None:
        forecast = forecast_region(nowcaster, self._region, self.step, self.scans)
        thresholds = self._region.scoring.thresholds_mm_h
        chances = zip(*(forecast.probability(mm_h, self._zr) for mm_h in thresholds), strict=True)
        dbz = map(tiles.FORECAST_DBZ.rounded, forecast.dbz)
        totals = tiles.DEPTH_MM.rounded(forecast.accumulation(self._zr))
        depths = map(np.subtract, totals, chain([np.float32(0)], totals), strict=False)
        leads = map(writers.Lead, map(utc, self._valid_times), dbz, chances, totals, depths, strict=True)
        writers.write_forecast(
            path,
            leads,
            grid=self._region.grid,
            issued_at=self.issued_at,
            step=timedelta(seconds=self.step),
            zr=self._zr,
            thresholds_mm_h=thresholds,
            attributes={"model": nowcaster.name},
        )

    def write_ensemble(self, nowcaster: Nowcaster, path: Path) -> None:
        """The forecast is packed as for the store, so that these are the service's members to the bit."""
        grid, settings = self._region.grid, self._region.settings
        cut = Cut(list(cf.MEMBER_FIELDS), list(range(settings.leads)), tiles.whole(grid.shape))
        remedy = "--set crop=WEST,SOUTH,EAST,NORTH, --set coarsen=2, --set leads=6 or fewer --members"
        ensemble.check_size(cut, settings.members, remedy)
        record, stacks = make_forecast(nowcaster, self._region, self.step, self.scans)
        members = Members.of(record, grid, stacks, {})
        ensemble.write(path, lambda _: members, grid, record, cut, settings.members)

    def write_gif(self, nowcaster: Nowcaster, path: Path) -> None:
        forecast = forecast_region(nowcaster, self._region, self.step, self.scans)
        issued, frames = max(self.scans), filter(None, self._region.inputs(self.step))
        fields = chain(
            ((picture.caption(one.time), self.scans[one.time].field()) for one in frames),
            zip((picture.caption(time, issued) for time in self._valid_times), forecast.dbz, strict=True),
        )
        picture.write_loop(path, (picture.captioned(self._zr.rain_rate(dbz), text) for text, dbz in fields))


WRITERS = {".nc": Offline.write_netcdf, ".gif": Offline.write_gif}
