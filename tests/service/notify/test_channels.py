"""What Apprise would post to the chat services, whose addresses are fixed. Nothing leaves the process."""

import pytest
import requests
from pydantic import SecretStr

from raincast_service.notify.channels import Channel, Letter


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("url", "harmful"),
    [
        ("slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ", "<!channel>"),
        ("tgram://123456789:abcdefg_hijklmnop/100", "<i>"),
        (f"discord://{'1' * 24}/{'a' * 64}", "@everyone"),
        ("workflows://127.0.0.1/workflow/signature", "[a](b)"),
    ],
)
async def test_a_name_stays_text(monkeypatch, url, harmful):
    posted = []

    def send(_, request, **__):
        posted.append(str(request.body))
        raise requests.ConnectionError

    monkeypatch.setattr(requests.Session, "send", send)
    assert await Channel(SecretStr(url)).send(Letter("Title", f"Weir {harmful}", "red"))
    assert "Weir" in posted[0] and harmful not in posted[0]
