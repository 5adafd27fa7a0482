"""The report of an event as one HTML page, which loads nothing and runs no script."""

import math
from datetime import datetime, tzinfo

from jinja2 import Environment, PackageLoader, StrictUndefined

from raincast_service.reports import hyetograph
from raincast_service.reports.event import Event
from raincast_service.reports.tally import verdict

_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render(event: Event, zone: tzinfo) -> str:
    def when(moment: datetime | int, form: str = "%d %b %H:%M") -> str:
        seconds = moment.timestamp() if isinstance(moment, datetime) else moment
        return datetime.fromtimestamp(seconds, zone).strftime(form).lstrip("0")

    return _TEMPLATES.get_template("event.html").render(
        event=event,
        zone=zone,
        axis=hyetograph.TimeAxis(event.edges, zone),
        layout=hyetograph,
        when=when,
        length=_length,
        verdict=verdict,
        isnan=math.isnan,
    )


def _length(minutes: float) -> str:
    hours, rest = divmod(round(minutes), 60)
    return f"{hours} h {rest} min" if hours and rest else f"{hours} h" if hours else f"{rest} min"
