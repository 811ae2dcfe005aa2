"""What a request may look like: gunicorn's options, read once for the parser."""

import ipaddress
import os
from typing import Any

from gunicorn.http.message import DEFAULT_MAX_HEADERFIELD_SIZE, MAX_HEADERS, MAX_REQUEST_LINE

MAX_BODY_BYTES = 64 * 1024
_UNLIMITED_LINE_BYTES = 1024 * 1024  # what gunicorn's C parser makes of a limit of 0
_CHUNKED_BYTES_PER_BYTE = len(b"1\r\nx\r\n")

# Options that only gunicorn's own HTTP layer implements. The fast path needs each at this value.
_PLAIN_OPTIONS = {
    "certfile": None,
    "keyfile": None,
    "protocol": "http",
    "proxy_protocol": "off",
    "http2_cleartext": "off",
    "http_protocols": ["h1"],
    "header_map": "drop",
    "forwarder_headers": [],
    "casefold_http_method": False,
    "permit_obsolete_folding": False,
    "permit_unconventional_http_method": False,
    "permit_unconventional_http_version": False,
    "strip_header_spaces": False,
}


def unsupported_options(cfg: Any) -> list[str]:
    """Name the options in force that the fast path cannot honour."""
    names = [name for name, plain in _PLAIN_OPTIONS.items() if getattr(cfg, name) != plain]
    names += [h for h in ("pre_request", "post_request") if getattr(cfg, h) is not cfg.settings[h].default]
    if os.environ.get("SCRIPT_NAME"):
        names.append("SCRIPT_NAME")
    return names


def environ_key(header: str) -> str:
    """Return the WSGI name of a request header."""
    key = header.upper().replace("-", "_")
    return key if key in ("CONTENT_LENGTH", "CONTENT_TYPE") else f"HTTP_{key}"


class Policy:
    """Size limits, and which peers may say that a request came over TLS."""

    def __init__(self, cfg: Any) -> None:
        self.line_bytes: int = min(cfg.limit_request_line, MAX_REQUEST_LINE) or _UNLIMITED_LINE_BYTES
        self.field_bytes: int = cfg.limit_request_field_size or DEFAULT_MAX_HEADERFIELD_SIZE
        self.fields: int = min(cfg.limit_request_fields, MAX_HEADERS) or MAX_HEADERS
        self.wire_bytes = self.line_bytes + self.fields * self.field_bytes + MAX_BODY_BYTES * _CHUNKED_BYTES_PER_BYTE
        self.secure_values: dict[str, str] = {
            environ_key(name): value for name, value in cfg.secure_scheme_headers.items()
        }
        # Header name as sent -> environ key, for the headers that need no closer look.
        self.plain_keys: dict[bytes, str] = {}
        self._trusts_all = "*" in cfg.forwarded_allow_ips
        self._proxies = cfg.forwarded_allow_networks()
        self._trusted = {""}  # the peer of a Unix socket has no address

    def trusts(self, address: str) -> bool:
        """Tell whether the peer is one of `forwarded_allow_ips`."""
        if self._trusts_all or address in self._trusted:
            return True
        peer = ipaddress.ip_address(address)
        trusted = any(peer in network for network in self._proxies)
        if trusted and len(self._trusted) < 1024:
            self._trusted.add(address)
        return trusted
