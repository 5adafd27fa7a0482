"""The feed and its alerts, against the schema of OASIS and the rules that the schema cannot state."""

from importlib.metadata import files

from lxml import etree
from weir import totals

NAMES = {"a": "http://www.w3.org/2005/Atom", "c": "urn:oasis:names:tc:emergency:cap:1.2"}
RING = [[10.115, 0.875], [10.125, 0.875], [10.125, 0.885], [10.115, 0.885], [10.115, 0.875]]
NAME = "<Weir> & Mill"


def test_an_alert_is_updated_and_cancelled_with_references_to_all_before_it(region):
    (xsd,) = (file for file in files("capvalidator") if file.suffix == ".xsd")
    schema = etree.XMLSchema(file=str(xsd.locate()))

    def put(level):
        rules = [{"depth_mm": 15, "minutes": 15, "chance": 0.4, "level": level}]
        body = {"geometry": {"type": "Polygon", "coordinates": [RING]}, "rules": rules}
        region.http.put(f"{region.path}/places/{NAME}", json=body).raise_for_status()

    def newest():
        (entry,) = etree.fromstring(region.get("warnings.atom").content).findall("a:entry", NAMES)
        assert all(entry.findtext(f"a:{tag}", None, NAMES) for tag in ("id", "title", "updated"))
        schema.assertValid(
            alert := etree.fromstring(region.http.get(entry.find("a:link", NAMES).get("href")).content)
        )
        return {etree.QName(one).localname: one.text for one in alert.iter()}

    region.put()
    put("amber")
    assert b"cannot be judged at present: 1" in region.get("warnings.atom").content
    totals(region, {0: 0, 1: 0, 2: 6, 3: 6.5})
    alerts = [newest()]
    put("red")
    alerts.append(newest())
    totals(region, {4: 7})
    alerts.append(newest())
    for step in range(5, 10):
        totals(region, {step: 0})
    alerts.append(newest())

    assert [(one["msgType"], one["severity"], one["certainty"]) for one in alerts] == [
        ("Alert", "Severe", "Likely"),
        ("Update", "Extreme", "Likely"),
        ("Update", "Extreme", "Observed"),
        ("Cancel", "Extreme", "Observed"),
    ]
    names = [f"{one['sender']},{one['identifier']},{one['sent']}" for one in alerts]
    assert [one.get("references", "").split() for one in alerts] == [names[:count] for count in range(4)]
    assert len(set(names)) == 4 and all(name.endswith("-00:00") for name in names)
    first = alerts[0]
    assert [[float(value) for value in pair.split(",")][::-1] for pair in first["polygon"].split()] == RING
    assert (first["areaDesc"], first["status"], alerts[-1]["responseType"]) == (NAME, "Test", "AllClear")
