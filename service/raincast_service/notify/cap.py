"""Warnings as CAP 1.2 alerts, and the Atom feed that lists them.

Each entry of a warning's `alerts` is one CAP message, which refers to all those before it.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from uuid import NAMESPACE_URL, uuid5
from xml.etree.ElementTree import Element, SubElement, tostring

from raincast_service.warnings.rules.places import Geometry
from raincast_service.warnings.rules.warning import Alert, RainWarning

CAP_TYPE, ATOM_TYPE = "application/cap+xml", "application/atom+xml"
ENDED_SECONDS = 24 * 3600  # for which the feed lists a warning that has ended
SEVERITIES = {"yellow": "Moderate", "amber": "Severe", "red": "Extreme"}

_NOT_XML = re.compile("[\ufffe\uffff]")  # a name can hold no other character that XML forbids


def identifier(warning: RainWarning, number: int) -> str:
    return f"{warning.id}-{number}"


def alert_xml(
    warning: RainWarning, number: int, geometry: Geometry | None, *, sender: str, link: str, replay: bool
) -> bytes:
    """The warning's alert of that number, counted from 1."""
    alert = warning.alerts[number - 1]
    has_ended = alert.change in ("cleared", "withdrawn")
    references = " ".join(
        f"{sender},{identifier(warning, earlier)},{_cap_time(one.sent)}"
        for earlier, one in enumerate(warning.alerts[: number - 1], 1)
    )
    root = Element("alert", xmlns="urn:oasis:names:tc:emergency:cap:1.2")
    _add(
        root,
        identifier=identifier(warning, number),
        sender=sender,
        sent=_cap_time(alert.sent),
        status="Exercise" if warning.exercise else "Test" if replay else "Actual",
        msgType="Cancel" if has_ended else "Update" if references else "Alert",
        scope="Public",
        references=references,
    )
    info = SubElement(root, "info")
    _add(
        info,
        language="en",
        category="Met",
        event="Heavy rain",
        responseType={"cleared": "AllClear", "withdrawn": "None"}.get(alert.change, "Monitor"),
        urgency="Past" if has_ended else "Immediate" if alert.fallen else "Expected",
        severity=SEVERITIES[alert.level],
        certainty=_certainty(alert),
        senderName="raincast",
        headline=f"{alert.level.capitalize()} rain warning for {warning.place}"
        + f" is {alert.change}" * has_ended,
        description=alert.text,
        web=link,
    )
    rule = warning.rule
    for name, value in (
        ("level", alert.level),
        ("depth_mm", f"{rule.depth_mm:g}"),
        ("minutes", rule.minutes),
    ):
        _add(SubElement(info, "parameter"), valueName=name, value=str(value))
    area = SubElement(info, "area")
    _add(area, areaDesc=warning.place)
    for tag, text in _outlines(geometry) if geometry else ():
        _add(area, **{tag: text})
    return tostring(root, "utf-8", xml_declaration=True)


def feed_xml(
    warnings: Sequence[RainWarning], *, region: str, sender: str, doubt: str, url: Callable[[str], str]
) -> bytes:
    """An entry for each warning's newest alert. `url` gives the address of a route of the region."""
    listed = [warning for warning in warnings if warning.alerts]
    newest = max((warning.alerts[-1].sent for warning in listed), default=datetime.fromtimestamp(0, UTC))
    root = Element("feed", xmlns="http://www.w3.org/2005/Atom")
    _add(
        root,
        id=_urn(sender, region),
        title=f"Rain warnings, {region}",
        subtitle=doubt,
        updated=f"{newest:%FT%TZ}",
    )
    _add(SubElement(root, "author"), name="raincast")
    SubElement(root, "link", rel="self", type=ATOM_TYPE, href=url("warnings.atom"))
    for warning in listed:
        alert, number = warning.alerts[-1], len(warning.alerts)
        entry = SubElement(root, "entry")
        name = _urn(sender, identifier(warning, number))
        _add(entry, id=name, title=alert.text, updated=f"{alert.sent:%FT%TZ}")
        href = url(f"warnings/{warning.id}/alerts/{number}.xml")
        SubElement(entry, "link", rel="alternate", type=CAP_TYPE, href=href)
    return tostring(root, "utf-8", xml_declaration=True)


def _add(parent: Element, **children: str) -> None:
    """In their order, and without those that are empty."""
    for tag, text in children.items():
        if text:
            SubElement(parent, tag).text = _NOT_XML.sub("\N{REPLACEMENT CHARACTER}", text)


def _urn(sender: str, name: str) -> str:
    return uuid5(NAMESPACE_URL, f"{sender}/{name}").urn


def _cap_time(moment: datetime) -> str:
    return f"{moment:%FT%T}-00:00"  # CAP forbids both Z and +00:00


def _certainty(alert: Alert) -> str:
    if alert.fallen:
        return "Observed"
    if alert.chance is None:
        return "Unknown"
    return "Likely" if alert.chance > 0.5 else "Possible" if alert.chance else "Unlikely"


def _outlines(geometry: Geometry) -> Iterator[tuple[str, str]]:
    """CAP puts the latitude first, and has no holes."""

    def pair(lon: float, lat: float) -> str:
        return f"{lat:.5f},{lon - 360 if lon > 180 else lon:.5f}"

    kind, coordinates = geometry["type"], geometry["coordinates"]
    if kind == "Point":
        yield "circle", f"{pair(*coordinates[:2])} 0"
        return
    for shell, *_ in [coordinates] if kind == "Polygon" else coordinates:
        yield "polygon", " ".join(pair(*position[:2]) for position in shell)
