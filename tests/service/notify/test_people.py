"""Messages to people, through a real mail server and local receivers."""

import email
import email.policy

import psutil
import pytest
from aiosmtpd.controller import Controller
from harness import Service, free_port, refusal, run, until
from hooks import receiving
from weir import WEIR, field, lateness

from raincast_service.errors import RaincastError
from raincast_service.notify.routes import read_routes

PUBLIC = "https://rain.example.org"
ODD_NAME = "<b>Weir</b> <!channel>"
RULES = [
    {"depth_mm": 20, "minutes": 60, "chance": 0.4, "level": "yellow"},
    {"depth_mm": 25, "minutes": 60, "chance": 0.4, "level": "red"},
]


class Mail(Controller):
    def __init__(self):
        self.letters = []
        super().__init__(self, hostname="127.0.0.1", port=free_port(), ready_timeout=60)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    async def handle_DATA(self, _server, _session, envelope):
        self.letters.append(
            (envelope.rcpt_tos, email.message_from_bytes(envelope.content, policy=email.policy.default))
        )
        return "250 OK"

    def url(self, person):
        return f"mailto://127.0.0.1:{self.port}?from=rain@example.org&to={person}@example.org"

    def of(self, person):
        """The subject and the lines of each, all of which must be plain text."""
        found = [letter for to, letter in self.letters if to == [f"{person}@example.org"]]
        assert all(letter.get_content_type() == "text/plain" for letter in found)
        return [(letter["subject"], letter.get_content().splitlines()) for letter in found]


def watch(region):
    features = [
        {"type": "Feature", "geometry": WEIR, "properties": {"name": name, "district": district}}
        for name, district in [(ODD_NAME, "NO"), ("Mill", 7)]
    ]
    region.query(
        "places", {"type": "FeatureCollection", "features": features, "rules": RULES}
    ).raise_for_status()


def test_each_person_gets_one_message_in_spite_of_a_kill_and_a_dead_destination(redis_server, tmp_path):
    mail, log = Mail(), tmp_path / "log"
    with receiving() as hook:
        (file := tmp_path / "notify.yml").write_text(f"""
routes:
  - name: duty
    to: ["json://127.0.0.1:{free_port()}/private-token", "{mail.url("duty")}"]
    time_zone: Australia/Brisbane
  - name: north
    to: ["{mail.url("north")}", "{mail.url("duty")}"]
    level: red
    where: {{district: NO}}
  - name: elsewhere
    to: "{mail.url("elsewhere")}"
    regions: south
""")
        settings = {
            "redis_url": redis_server.url,
            "model": "extrapolation",
            "lease_seconds": 2,
            "log_level": "DEBUG",
            "notify_file": file,
            "public_url": PUBLIC,
            "heartbeat_url": f"{hook.settings['webhook_url']}private-token",
        }
        with log.open("w") as errors, Service(stderr=errors, **settings) as service:
            region, shift = service.region("r"), lateness(1, 0)
            region.put(leads=12)
            watch(region)
            region.send(0, field(0, 40), shift)
            assert hook.pings == []
            region.send(1, field(1, 41), shift)
            assert [one["rule"]["level"] for one in region.json("warnings")["warnings"]] == ["red"] * 2 + [
                "yellow"
            ] * 2
            until(lambda: hook.pings and "north, to 1 (E-Mail) did not take" in log.read_text())
            for process in [*psutil.Process(service.process.pid).children(recursive=True), service.process]:
                process.kill()

        with mail, log.open("a") as errors, Service("--no-worker", stderr=errors, **settings) as service:
            until(lambda: mail.of("duty") and mail.of("north"))
            ((subject, lines),) = mail.of("duty")
            assert (subject, lines[4:]) == ("Red rain warning, r", [f"{PUBLIC}/?region=r"])
            assert [line.split(",")[0] for line in lines[:4]] == [
                f"{name}: {level}" for level in ("red", "yellow") for name in (ODD_NAME, "Mill")
            ]
            assert lines[0].endswith(" AEST")
            ((_, (line, _)),) = mail.of("north")
            assert line.startswith(f"{ODD_NAME}: red, 100% chance of 25 mm in the 60 minutes ending about")

            service.http.delete("/v1/regions/r/frames").raise_for_status()
            ((subject, lines),) = until(lambda: mail.of("duty")[1:])
            assert (subject, len(lines)) == ("Rain watch interrupted, r", 2)
            until(lambda: mail.of("north")[1:])
            service.http.delete("/v1/regions/r").raise_for_status()
            ((subject, lines),) = until(lambda: mail.of("north")[2:])
            assert lines[:-1] == [f"{ODD_NAME}: red warning of 25 mm in any 60 minutes is withdrawn"]
            assert (mail.of("elsewhere"), len(hook.pings)) == ([], 1)

            tested = run("notify", "--test", **settings)
            assert (tested.returncode, tested.stdout.count(": sent"), tested.stdout.count("FAILED")) == (
                1,
                3,
                1,
            )
            assert [subject for subject, _ in mail.of("elsewhere")] == ["Test of raincast"]
    assert "private-token" not in log.read_text() + tested.stdout + tested.stderr


def test_a_drill_is_marked_and_only_what_nobody_acknowledged_is_escalated(redis_server, tmp_path):
    with Mail() as mail, receiving() as hook:
        file = tmp_path / "notify.yml"
        route = f"routes:\n- name: duty\n  to: {mail.url('duty')}\n  escalate:\n    to: {mail.url('chief')}\n"
        settings = {
            "redis_url": redis_server.url,
            "model": "extrapolation",
            "lease_seconds": 2,
            **hook.settings,
        }
        settings |= {"notify_file": file, "public_url": PUBLIC}
        file.write_text(route + "    after_minutes: 600")
        with Service(**settings) as service:
            quiet, region = service.region("quiet"), service.region("r")
            assert "needs replay" in refusal(service.http.put(region.path, json={"drill": True}), 422)
            for one in (quiet, region):
                one.put(leads=12, replay=True, drill=one is region)
                watch(one)
                for step in range(2):
                    one.send(step, field(step, 40 + step))
            red = region.json("warnings")["warnings"][0]
            for name in ("Ada", "Bo"):
                reply = region.query(f"warnings/{red['id']}/acknowledge", {"by": name})
                assert reply.json()["acknowledged"]["by"] == "Ada"
            until(lambda: mail.of("duty") and hook.of("r", "warning.acknowledged"))
            assert mail.of("chief") == []
            assert b"<status>Exercise<" in region.get(f"warnings/{red['id']}/alerts/1.xml").content
        file.write_text(route + "    after_minutes: 0.001")  # as if the time had passed
        with Service("--no-worker", **settings):
            ((subject, lines),) = until(lambda: mail.of("chief"))
    assert subject == "EXERCISE: Red rain warning not acknowledged, r"
    assert [line.split(",")[0] for line in lines[:-1]] == ["EXERCISE: Mill: red"]
    assert {subject for subject, _ in mail.of("duty")} == {"EXERCISE: Red rain warning, r"}
    assert hook.of("quiet", "") == []
    assert all(one["exercise"] and one["text"].startswith("EXERCISE") for one in hook.of("r", ""))


@pytest.mark.parametrize(
    ("last_line", "cause"),
    [
        ("level: orange", "level: Input should be 'yellow'"),
        ("time_zone: Mars/Olympus", "time_zone: give a time zone"),
        ("region: north", "region: there is no such setting"),
        ("to: json://127.0.0.1/", "given only once"),
        ("escalate: {after_minutes: 5, to: 'nothing://private'}", "to: Apprise does not know"),
        ("escalate: {to: 'json://127.0.0.1/private'}", "after_minutes: it is missing"),
        ("where: a: private", "not YAML"),
    ],
)
def test_a_bad_file_is_refused_with_its_line_and_without_its_secrets(tmp_path, last_line, cause):
    (file := tmp_path / "notify.yml").write_text(
        f"routes:\n- name: a\n  to: json://127.0.0.1/private\n  {last_line}"
    )
    with pytest.raises(RaincastError, match=f"line 4: .*{cause}") as error:
        read_routes(file)
    assert "private" not in str(error.value).removeprefix(str(file))
