"""The HTTP client for one of the operator's URLs."""

from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.request import getproxies, proxy_bypass

import httpx

from raincast_service.errors import RaincastError


def client_for(url: str) -> httpx.AsyncClient:
    """The proxy is chosen here, because httpx fails on a range of IPv6 addresses in NO_PROXY."""
    try:
        limits = httpx.Limits(max_connections=None)
        transport = httpx.AsyncHTTPTransport(proxy=proxy_for(httpx.URL(url)), limits=limits)
    except ValueError, ImportError, httpx.InvalidURL:  # their text may hold the proxy's password
        raise RaincastError(
            "the proxy in HTTP_PROXY, HTTPS_PROXY or ALL_PROXY cannot be used: give an HTTP or HTTPS URL"
        ) from None
    except OSError as error:
        raise RaincastError(f"SSL_CERT_FILE or SSL_CERT_DIR cannot be read: {error.strerror}") from None
    return httpx.AsyncClient(transport=transport, timeout=None)


def proxy_for(url: httpx.URL) -> str | None:
    proxies = getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(url.netloc.decode()):
        return None
    for entry in proxies.get("no", "").split(","):
        with suppress(ValueError):  # one of them is a name
            if ip_address(url.host) in ip_network(entry.strip(), strict=False):
                return None
    return proxy if "://" in proxy else f"http://{proxy}"
