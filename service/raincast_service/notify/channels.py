"""Email, chat, SMS and pagers, all through Apprise."""

import asyncio
import logging
import threading
from concurrent.futures import Future
from typing import NamedTuple

from apprise import Apprise, AppriseAsset, NotifyBase, NotifyFormat, NotifyType
from pydantic import SecretStr

from raincast_service.warnings.rules.places import Level

TIMEOUT_SECONDS = 60
_KINDS = {"red": NotifyType.FAILURE, "amber": NotifyType.WARNING}
# These take @everyone and the like for a call to the whole channel, even in plain text.
_MENTIONING = {"Discord", "Google Chat", "Guilded", "Matrix", "Mattermost", "Rocket.Chat", "Zulip"}

# Their logs show URLs, and with them tokens and passwords.
for _name in ("apprise", "urllib3"):
    logging.getLogger(_name).propagate = False
    logging.getLogger(_name).addHandler(logging.NullHandler())


class Letter(NamedTuple):
    title: str  # never a user's text, since some channels do not escape it
    body: str
    level: Level | None


def _plugin(url: SecretStr) -> NotifyBase:
    asset = AppriseAsset(app_id="raincast", app_desc="raincast", async_mode=False, service_timeout=0)
    try:
        plugin = Apprise.instantiate(url.get_secret_value(), asset)
    except Exception:  # each service has a parser of its own, whose error may quote the URL
        plugin = None
    if plugin is None:
        raise ValueError("Apprise does not know this URL, or a part of it is missing or wrong")
    return plugin


def checked(url: SecretStr) -> SecretStr:
    _plugin(url)
    return url


class Channel:
    def __init__(self, url: SecretStr) -> None:
        self._url, plugin = url, _plugin(url)
        self.service = str(plugin.service_name)
        self.max_characters: int = plugin.body_maxlen

    async def send(self, letter: Letter) -> str | None:
        """What went wrong, if anything did, in words that hold no secret."""
        outcome = Future[str | None]()
        outcome.set_running_or_notify_cancel()
        # A thread of its own, so that a server that hangs holds up neither other work nor the process's exit.
        threading.Thread(target=lambda: outcome.set_result(self._send(letter)), daemon=True).start()
        try:
            return await asyncio.wait_for(asyncio.wrap_future(outcome), TIMEOUT_SECONDS)
        except TimeoutError:
            return f"no answer in {TIMEOUT_SECONDS} s"

    def _send(self, letter: Letter) -> str | None:
        body = (
            letter.body.replace("@", "@\N{ZERO WIDTH SPACE}") if self.service in _MENTIONING else letter.body
        )
        try:
            kind = _KINDS.get(letter.level or "", NotifyType.INFO)
            # Told that the body is text, Apprise escapes it for each channel.
            result = Apprise(_plugin(self._url)).notify(body, letter.title, kind, NotifyFormat.TEXT)
        except Exception as error:
            return type(error).__name__
        return None if result else "it refused the message, or could not be reached"
