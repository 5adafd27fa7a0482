"""Who hears of what, and the words of the one message that tells them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import SecretStr

from raincast_service.notify.channels import Channel, Letter
from raincast_service.notify.links import map_link
from raincast_service.notify.routes import Route
from raincast_service.region.records import fingerprint
from raincast_service.warnings.rules.bulletin import Bulletin
from raincast_service.warnings.rules.warning import EXERCISE, RainWarning
from raincast_service.warnings.rules.watch import Notice

MAX_LINES = 50

Properties = Mapping[str, Mapping[str, Any]]  # by place


@dataclass
class Destination:
    """One URL, with every route that names it, so that it gets one message however many do."""

    id: str
    label: str  # for logs, which must not show the URL
    channel: Channel
    delay_seconds: float  # above 0 for an escalation
    routes: list[Route] = field(default_factory=list)

    def letter(
        self, region: str, bulletins: Sequence[Bulletin], properties: Properties, public_url: str
    ) -> Letter | None:
        """Of a warning that several of the bulletins have, only the newest state is told."""
        routes = [route for route in self.routes if route.covers_region(region)]
        newest = {warning.id: warning for bulletin in bulletins for warning in bulletin.warnings}
        warnings = [one for one in newest.values() if any(_wants(route, one, properties) for route in routes)]
        warnings.sort(key=lambda warning: warning.urgency)
        notices = [
            (bulletin.at, notice)
            for bulletin in reversed(bulletins)
            for notice in bulletin.notices
            if any(_concerns(route, notice, properties) for route in routes)
        ]
        if not (warnings or notices):
            return None
        zone, in_force = routes[0].time_zone, [one for one in warnings if not one.ended_at]
        lines = [one.sentence(zone) for one in in_force]
        blindness = [f"{notice.text} (as of {at.astimezone(zone):%H:%M %Z})" for at, notice in notices]
        # That the radar is blind comes after the most urgent warning, so that no long list pushes it out.
        lines[1:1] = blindness
        lines += [one.sentence(zone) for one in warnings if one.ended_at]

        level = in_force[0].rule.level if in_force else None
        if level:
            subject = f"{level.capitalize()} rain warning" + " not acknowledged" * bool(self.delay_seconds)
        elif notices:
            is_blind = any(notice.kind == "interrupted" for _, notice in notices)
            subject = "Rain watch interrupted" if is_blind else "Rain watch resumed"
        else:
            subject = "Rain warning ended"
        mark = EXERCISE * all(bulletin.exercise for bulletin in bulletins)
        title, link = f"{mark}{subject}, {region}", map_link(public_url, region)
        room = self.channel.max_characters - len(title) - len(mark) - len(link)
        return Letter(title, mark + "\n".join([*_fitted(lines, room), link]), level)


def destinations(routes: Sequence[Route]) -> list[Destination]:
    found: dict[str, Destination] = {}

    def add(route: Route, urls: Sequence[SecretStr], setting: str, delay_seconds: float) -> None:
        for number, url in enumerate(urls, 1):
            name = fingerprint(url.get_secret_value(), delay_seconds)
            if name not in found:
                channel = Channel(url)
                label = f"{route.name}, {setting} {number} ({channel.service})"
                found[name] = Destination(name, label, channel, delay_seconds)
            found[name].routes.append(route)

    for route in routes:
        add(route, route.to, "to", 0)
        if route.escalate:
            add(route, route.escalate.to, "escalate", 60 * route.escalate.after_minutes)
    return list(found.values())


def _wants(route: Route, warning: RainWarning, properties: Properties) -> bool:
    """Whoever heard of a warning hears how it ends, even if its level has been lowered since."""
    return any(route.covers_level(alert.level) for alert in warning.alerts) and route.covers_place(
        warning.place, properties.get(warning.place)
    )


def _concerns(route: Route, notice: Notice, properties: Properties) -> bool:
    return not notice.places or any(route.covers_place(name, properties.get(name)) for name in notice.places)


def _fitted(lines: list[str], room: int) -> list[str]:
    """The first line, as many more as the channel has room for, and a count of the rest."""
    kept = lines[:MAX_LINES]
    # A fifth of the room is left for escapes and for the count.
    while len(kept) > 1 and len("\n".join(kept)) > 0.8 * room:
        kept.pop()
    return kept + [f"And {len(lines) - len(kept)} more."] * (len(kept) < len(lines))
