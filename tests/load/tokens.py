"""Files of buyer tokens for the load generator."""

import base64
import hmac
import json
import time
from pathlib import Path


def write_tokens(path, secret, count=100_000, prefix="u", **claims):
    """Write HS256 tokens for the buyers `u0`, `u1` and so on, one a line, and return the path.

    They are signed here because PyJWT would add seconds to every run.
    """
    head = _encode(b'{"alg":"HS256","typ":"JWT"}')
    claims = {"exp": int(time.time()) + 4 * 3600, **claims}
    with Path(path).open("wb") as file:
        for number in range(count):
            signed = head + b"." + _encode(json.dumps({"sub": f"{prefix}{number}", **claims}).encode())
            file.write(signed + b"." + _encode(hmac.digest(secret.encode(), signed, "sha256")) + b"\n")
    return Path(path)


def _encode(raw):
    return base64.urlsafe_b64encode(raw).rstrip(b"=")
