"""Who may call a route: API keys, their rate limits, and the guard against other sites' pages."""

import hashlib
import hmac
import ipaddress
import math
import os
import socket
import threading
import time
from dataclasses import dataclass
from urllib.parse import urlsplit

from flask import request

from ct2serve.config.schema import KeyConfig, ServerConfig
from ct2serve.errors import Forbidden, KeyMissing, RateLimited, Unauthorized


@dataclass(frozen=True)
class _Key:
    digest: bytes
    is_admin: bool
    per_minute: float | None


def _digest(key: str) -> bytes:
    """Equal lengths, so that comparing takes the same time for every guess."""
    return hashlib.sha256(key.encode(errors="replace")).digest()


def configured_keys(config: ServerConfig) -> list[_Key]:
    def read(listed: tuple[KeyConfig, ...], variable: str, *, is_admin: bool) -> list[_Key]:
        from_environment = os.environ.get(variable, "").replace(",", " ").split()
        return [
            _Key(
                _digest(key.secret), is_admin, key.requests_per_minute or config.requests_per_minute
            )
            for key in (*listed, *(KeyConfig(key=secret) for secret in from_environment))
        ]

    return read(config.api_keys, "CT2SERVE_API_KEYS", is_admin=False) + read(
        config.admin_keys, "CT2SERVE_ADMIN_KEYS", is_admin=True
    )


def needs_key(config: ServerConfig) -> bool:
    """Admin keys alone leave the ordinary routes open."""
    return any(not key.is_admin for key in configured_keys(config))


class Access:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._keys: tuple[ServerConfig | None, list[_Key]] = (None, [])
        # For each key, the requests that it has left, and when that was worked out.
        self._allowances: dict[bytes, tuple[float, float]] = {}

    def check(
        self, config: ServerConfig, given: str | None, *, admin: bool, metered: bool = True
    ) -> str:
        """Gives a name for the caller that does not reveal the key. It is empty with no key."""
        if self._keys[0] is not config:  # The first request, or a reload.
            self._keys = (config, configured_keys(config))
        keys = self._keys[1]
        if not admin and all(key.is_admin for key in keys):
            return ""
        if not keys:
            refuse_other_sites(config, "server.admin_keys")
            return ""
        if not given:
            raise KeyMissing("This route needs an API key.")
        digest = _digest(given)
        matches = [key for key in keys if hmac.compare_digest(key.digest, digest)]
        if not matches:
            raise Unauthorized("The API key is not valid.")
        if admin and not matches[-1].is_admin:
            raise Forbidden("This route needs one of server.admin_keys.")
        if metered and (per_minute := matches[-1].per_minute):
            self._spend(digest, per_minute)
        return digest.hex()

    def _spend(self, digest: bytes, per_minute: float) -> None:
        """A token bucket that holds one minute's requests."""
        with self._lock:
            now, full = time.monotonic(), max(per_minute, 1)
            left, since = self._allowances.get(digest, (full, now))
            left = min(full, left + (now - since) * per_minute / 60)
            if left < 1:
                raise RateLimited(
                    f"This key is limited to {per_minute:g} requests a minute.",
                    retry_after_s=math.ceil((1 - left) * 60 / per_minute),
                )
            self._allowances[digest] = (left - 1, now)


def refuse_other_sites(config: ServerConfig, keys: str) -> None:
    """Any page can make its reader's browser send a request here, even through an image tag."""
    headers = request.headers
    site = headers.get("Sec-Fetch-Site")
    page = headers.get("Origin") or headers.get("Referer")
    # Over plain HTTP a browser may send none of those, so it must be known by other signs.
    is_browser = "Accept-Language" in headers and "Mozilla/" in headers.get("User-Agent", "")
    if not (site or page or is_browser):
        return
    try:
        same = (
            site in ("same-origin", "none") if site else urlsplit(page or "").netloc == request.host
        )
        allowed = same and _is_own_name(urlsplit(f"//{request.host}").hostname or "", config)
    except ValueError:
        allowed = False
    if not allowed:
        raise Forbidden(
            "Without keys, a browser may call this route only from this server's own page, opened "
            f"by its address. Set {keys} to allow more."
        )


def _is_own_name(host: str, config: ServerConfig) -> bool:
    """Another site can point its own name at this address, and so count as the same origin."""
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return host in ("localhost", config.host.lower(), socket.gethostname().lower())
    return True
