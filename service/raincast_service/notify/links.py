"""Addresses that messages point to."""

from urllib.parse import urlencode


def map_link(public_url: str, region: str, place: str | None = None) -> str:
    return f"{public_url}/?{urlencode({'region': region} | ({'place': place} if place else {}))}"
