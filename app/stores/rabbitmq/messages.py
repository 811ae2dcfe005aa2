"""The body of a queued message."""

from typing import Literal

import msgspec
from msgspec import Struct

from app.domain.errors import Invalid
from app.domain.orders import Entry


class Message(Struct, array_like=True):
    """Outbox entries of one priority, or sales to audit."""

    format: Literal[1] = 1
    entries: list[Entry] = []
    audits: list[str] = []


encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(tuple[Literal[1], list[Entry], list[str]]).decode


def decode(body: bytes) -> Message:
    try:
        return Message(*_decode(body))
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Invalid(f"The message cannot be decoded: {error}", code="undecodable") from None
