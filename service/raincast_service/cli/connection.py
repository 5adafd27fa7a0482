"""How a command reaches a running service."""

import re
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    import httpx

LOCAL_URL = "http://127.0.0.1:8000"

UrlOption = Annotated[str, typer.Option(envvar="RAINCAST_URL", help="The service.")]
KeyOption = Annotated[
    str | None,
    typer.Option(envvar="RAINCAST_KEY", help="A write key. Prefer the variable: others can list arguments."),
]


def connect(url: str, key: str | None) -> httpx.Client:
    import httpx

    from raincast_service.settings import KEY

    if not url.startswith(("http://", "https://")):
        raise typer.BadParameter(f"{url!r} must start with http:// or https://", param_hint="--url")
    if key and not re.fullmatch(KEY, key):  # or the HTTP library's complaint would show it
        raise typer.BadParameter("a key has 16 or more letters, digits or ._~+/=-", param_hint="--key")
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    return httpx.Client(base_url=url, headers=headers, timeout=httpx.Timeout(300, connect=5))
