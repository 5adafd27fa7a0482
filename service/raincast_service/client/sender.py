"""Sends files to a region under the right settings, across restarts of the service and of the sender."""

import hashlib
import os
import sys
from collections.abc import Callable, Container, Iterable
from datetime import datetime
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ValidationError

from raincast.files import replacing
from raincast_service.client.api import Client
from raincast_service.client.watch import Version, version_of
from raincast_service.ingest.limits import MAX_BYTES, at_most
from raincast_service.region.settings import RegionSettings

DEFAULTS = RegionSettings().model_dump(mode="json")

Override = Callable[[dict[str, Any]], dict[str, Any]]  # applies `--set` to some settings


class Notes(BaseModel):
    """What a sender knows of its region. One that watches keeps them on disk, for its next start."""

    orders: str = ""  # a digest of the options that say how files are read
    settings: dict[str, Any] | None = None  # the region's, as last seen
    last_scan: str = ""  # the time of the last scan that the region took from it
    sent: set[str] = set()  # a digest of each file's path, size and time of change

    @classmethod
    def load(cls, path: Path, orders: str) -> Self:
        """Blank ones, unless the same orders wrote them: new orders are meant to take effect."""
        try:
            notes = cls.model_validate_json(path.read_bytes())
        except OSError, ValidationError:
            return cls(orders=orders)
        return notes if notes.orders == orders else cls(orders=orders)

    def save(self, path: Path) -> None:
        try:
            path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            with replacing(path) as part:
                part.write_text(self.model_dump_json(), "utf-8")
        except OSError as error:
            _say(
                f"cannot keep notes for the next start in {path.parent}: {error.strerror}. Set XDG_STATE_HOME"
            )


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def notes_path(url: str, region: str, folders: list[Path]) -> Path:
    state = os.environ.get("XDG_STATE_HOME") or Path("~/.local/state").expanduser()
    name = digest(url, region, [str(folder.resolve()) for folder in folders])
    return Path(state, "raincast", f"send-{name}.json")


class Sender:
    """Applies `--set` once. From then on it restores settings that were lost, and keeps corrections."""

    def __init__(self, client: Client, override: Override, time: str | None, path: Path | None) -> None:
        """Sets the region up. `time` is the option `--time`, and `path` is where a watcher keeps notes."""
        self._client, self._path, self._named = client, path, set(override({}))
        self._notes = notes = Notes.load(path, digest(override({}), time)) if path else Notes()
        present = client.settings()
        if not self._holds_our_scans():
            notes.sent.clear()
        if present is None or notes.settings is None:
            if self._named:
                present = client.configure(override(present or DEFAULTS))
            notes.settings = present
            self._save()
            return
        before = notes.settings
        self._restore_settings()
        if self._named and notes.settings != before:
            _say("the region's settings have changed since --set was applied, and are kept as they are")

    def send(self, path: Path, time: datetime | None, backlog: Container[Version]) -> dict[str, list[str]]:
        """The receipt: empty if a watcher has sent the file before. A `backlog` undoes no correction."""
        version = version_of(path)
        if self._path and digest(version) in self._notes.sent:
            return {}
        at_most(MAX_BYTES, path.stat().st_size, "bytes")
        receipt = self._client.post(
            path.read_bytes(), time, if_new=version in backlog, before=self._restore_settings
        )
        self._notes.last_scan = max(
            receipt["accepted"] + receipt.get("ignored", []), default=self._notes.last_scan
        )
        self._notes.sent.add(digest(version))
        return receipt

    def take_notes(self, versions: Iterable[object]) -> None:
        """For the next start. Files that have gone from among `versions` are forgotten."""
        self._notes.sent &= set(map(digest, versions))
        self._save()

    def _save(self) -> None:
        if self._path:
            self._notes.save(self._path)

    def _restore_settings(self) -> None:
        """Settings that changed while the region kept our scans were corrected. Otherwise they were lost."""
        known, present = self._notes.settings, self._client.settings() or DEFAULTS
        if known and present != known and not self._holds_our_scans():
            # All of them, since a gain from `--set` means nothing without the region's offset. But if
            # someone has set the region up again, only the gaps that `--set` would fill.
            ours = set(DEFAULTS) if present == DEFAULTS else self._named
            lost = {name: known[name] for name in ours & known.keys() if present.get(name) == DEFAULTS[name]}
            if present | lost != present:
                present = self._client.configure(present | lost)
                _say("the region had lost its settings, and has been given them again")
        self._notes.settings = present

    def _holds_our_scans(self) -> bool:
        return self._notes.last_scan in self._client.scan_times()


def _say(text: str) -> None:
    print(text, file=sys.stderr)
