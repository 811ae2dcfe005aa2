"""The body of a queued message."""

import re
from typing import Literal

import msgspec
from msgspec import Struct

from app.domain.errors import Invalid
from app.domain.orders import Entry
from app.domain.sales import is_name


class Message(Struct, array_like=True):
    """Outbox entries of one priority, or sales to audit."""

    format: Literal[1] = 1
    entries: list[Entry] = []
    audits: list[str] = []


_is_entry_id = re.compile(r"([0-9]{1,19}-[0-9]{1,19})?").fullmatch
encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(tuple[Literal[1], list[Entry], list[str]]).decode


def decode(body: bytes) -> Message:
    try:
        message = Message(*_decode(body))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise _undecodable(str(error)) from None
    if not all(entry.order_id and is_name(entry.sale_id) and _is_entry_id(entry.id) for entry in message.entries):
        raise _undecodable("an entry is not from any sale's outbox")
    return message


def _undecodable(why: str) -> Invalid:
    return Invalid(f"The message cannot be decoded: {why}", code="undecodable")
