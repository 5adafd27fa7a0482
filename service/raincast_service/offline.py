"""One forecast with no Redis, by the same rules as a region's."""

from collections.abc import Iterable, Iterator
from datetime import timedelta
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from raincast import cf
from raincast.gauges import Readings
from raincast.quality import Summary
from raincast.scans import Field
from raincast_service import tiles
from raincast_service.errors import RaincastError
from raincast_service.fields.members import Members
from raincast_service.forecasting.job import forecast_region, make_forecast
from raincast_service.gauges.history import NOT_COMPARED, History
from raincast_service.gauges.rules.fields import scale_of
from raincast_service.gauges.rules.report import GaugesResponse, report_on
from raincast_service.ingest import Scan
from raincast_service.products.maps import picture
from raincast_service.products.netcdf import ensemble, writers
from raincast_service.products.netcdf.export import Cut, scale_note
from raincast_service.region.feed import Conflict, Feed
from raincast_service.region.records import ForecastRecord, Frame, Variable, utc
from raincast_service.region.settings import RegionSettings
from raincast_service.region.state import Region
from raincast_service.tiles import layout, scaled
from raincast_service.tiles.scans import SUMMARY, believed, pack, unpack_summary
from raincast_service.tiles.unstored import Unstored
from raincast_service.totals.rules.accumulations import KEPT_SECONDS

if TYPE_CHECKING:
    from raincast import Nowcaster


class Offline:
    def __init__(
        self, settings: RegionSettings, scans: Iterable[Scan], readings: Readings | None = None
    ) -> None:
        region = Region(name="offline", settings=settings)
        held: dict[str, tiles.Tiles] = {}
        clutter = None
        # With gauges, every scan of the rain that a region would hold is kept, by its time.
        self._readings, self._past = readings, dict[int, tuple[Frame, tiles.Tiles]]()
        self.gauges: GaugesResponse | None = None  # once a forecast has been written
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
            if readings:
                self._remember(region, held)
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

    def _remember(self, region: Region, held: dict[str, tiles.Tiles]) -> None:
        since, buffer = region.frames[-1].time - KEPT_SECONDS, region.frames[0].time
        self._past = {time: scan for time, scan in self._past.items() if since <= time < buffer}
        self._past |= {frame.time: (frame, held[frame.stack]) for frame in region.frames}

    def _adjust(self, nowcaster: Nowcaster) -> dict[str, tiles.Tiles]:
        """Give the region its scale, and return the stack of that if it has one."""
        region, rain_factor, factor = self._region, self._region.settings.rain_factor, None
        if readings := self._readings:
            frames = [frame for frame, _ in self._past.values()]

            def read(time: int) -> Field:
                return believed(*self._past[time], region.grid.shape).field()

            fit = History(readings, region, frames, read, nowcaster.device).fit(frames[-1].time)
            if not fit.hours.covered.any():
                raise RaincastError(NOT_COMPARED)
            factor, self.gauges = fit.factor(), report_on(fit, readings, rain_factor)
        region.scale, packed = scale_of(rain_factor, factor, region.grid.shape)
        return {region.scale.stack: packed} if region.scale else {}

    def _stored(self, nowcaster: Nowcaster, scale: dict[str, tiles.Tiles]) -> tuple[ForecastRecord, Unstored]:
        """The forecast, packed as for the store, so that it reads as the service's does to the bit."""
        record, stacks = make_forecast(nowcaster, self._region, self.step, self.scans)
        named = {record.stack(variable): packed for variable, packed in stacks.items()}
        return record, Unstored(named | scale, self._region.grid.shape)

    def write_netcdf(self, nowcaster: Nowcaster, path: Path) -> None:
        thresholds = self._region.scoring.thresholds_mm_h
        chances: Iterable[Iterable[Field]]
        if scale := self._adjust(nowcaster):
            record, stacks = self._stored(nowcaster, scale)

            def read(variable: Variable, threshold: int = 0) -> Iterator[Field]:
                for lead in range(len(record.leads)):
                    yield stacks.layer(layout.address(record, variable, lead, threshold)).field()

            chances = zip(*(read("probability", number) for number in range(len(thresholds))), strict=True)
            dbz, totals = read("dbz"), np.stack(list(read("accumulation")))
        else:
            forecast = forecast_region(nowcaster, self._region, self.step, self.scans)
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
            zr=self._region.scoring.zr_for(self._region.scale),
            thresholds_mm_h=thresholds,
            attributes={"model": nowcaster.name, **scale_note(self._region.scale)},
        )

    def write_ensemble(self, nowcaster: Nowcaster, path: Path) -> None:
        grid, settings = self._region.grid, self._region.settings
        cut = Cut(list(cf.MEMBER_FIELDS), list(range(settings.leads)), tiles.whole(grid.shape))
        remedy = "--set crop=WEST,SOUTH,EAST,NORTH, --set coarsen=2, --set leads=6 or fewer --members"
        ensemble.check_size(cut, settings.members, remedy)
        record, stacks = self._stored(nowcaster, self._adjust(nowcaster))
        members = Members.of(record, grid, stacks)
        ensemble.write(path, lambda _: members, grid, record, cut, settings.members)

    def write_gif(self, nowcaster: Nowcaster, path: Path) -> None:
        forecast = forecast_region(nowcaster, self._region, self.step, self.scans)
        issued, frames = max(self.scans), filter(None, self._region.inputs(self.step))
        fields = chain(
            ((picture.caption(one.time), self.scans[one.time].field()) for one in frames),
            zip((picture.caption(time, issued) for time in self._valid_times), forecast.dbz, strict=True),
        )
        stacks, scale = Unstored(self._adjust(nowcaster), self._region.grid.shape), self._region.scale
        factor = stacks.layer(scaled.factor(scale)).field() if scale else np.float32(1)
        pictures = (picture.captioned(self._zr.rain_rate(dbz) * factor, text) for text, dbz in fields)
        picture.write_loop(path, pictures)


WRITERS = {".nc": Offline.write_netcdf, ".gif": Offline.write_gif}
