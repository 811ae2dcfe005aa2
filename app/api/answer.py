"""An HTTP answer, ready for WSGI. One that is kept may be sent many times, so none is ever changed."""

import gzip
from collections.abc import Iterable
from hashlib import blake2b
from http import HTTPStatus

import msgspec

Headers = list[tuple[str, str]]

JSON = "application/json"
PROBLEM_JSON = "application/problem+json"
NO_STORE = ("Cache-Control", "no-store")

_STATUS_LINES = {status.value: f"{status.value} {status.phrase}" for status in HTTPStatus}
_WORTH_COMPRESSING_BYTES = 1024
_encode = msgspec.json.Encoder().encode


class Answer:
    __slots__ = ("_lean", "body", "code", "etag", "fault", "headers", "status", "status_line")

    def __init__(self, status: int, headers: Headers, body: Iterable[bytes], code: str = "", etag: str = "") -> None:
        self.status = status
        self.status_line = _STATUS_LINES[status]
        self.headers = headers
        self.body = body  # a list, unless it is streamed
        self.code = code  # of a problem
        self.etag = etag
        self.fault: BaseException | None = None  # the cause of a 5xx that the service did not choose
        self._lean: Answer | None = None

    def not_modified(self) -> "Answer":
        return Answer(304, [header for header in self.headers if not header[0].startswith("Content-")], [])

    def with_headers(self, extra: Headers) -> "Answer":
        return Answer(self.status, self.headers + extra, self.body, self.code, self.etag)

    def lean(self, accepts_gzip: bool) -> "Answer":
        """The same answer in fewer bytes: a refusal without its prose, or a long body compressed."""
        if not isinstance(self.body, list) or len(self.body) != 1:
            return self
        body = self.body[0]
        if self.code and self.status in (409, 429, 503):
            self._lean = self._lean or self._with_body(_encode(msgspec.json.decode(body) | {"detail": ""}))
        elif accepts_gzip and len(body) >= _WORTH_COMPRESSING_BYTES:
            extra = [("Content-Encoding", "gzip"), ("Vary", "Accept-Encoding")]
            self._lean = self._lean or self._with_body(gzip.compress(body, 1), extra)
        else:
            return self
        return self._lean

    def _with_body(self, body: bytes, extra: Iterable[tuple[str, str]] = ()) -> "Answer":
        kept = [header for header in self.headers if header[0] != "Content-Length"]
        return Answer(self.status, [*kept, ("Content-Length", str(len(body))), *extra], [body], self.code)


def json_answer(value: object, status: int = 200) -> Answer:
    body = _encode(value)
    return Answer(status, [("Content-Type", JSON), ("Content-Length", str(len(body))), NO_STORE], [body])


def public_answer(value: object, identity: object = None) -> Answer:
    """An answer that a CDN may keep for a second. Its ETag follows `identity`, if that is not all of it."""
    body = _encode(value)
    etag = f'W/"{blake2b(body if identity is None else _encode(identity), digest_size=8).hexdigest()}"'
    headers = [("Content-Type", JSON), ("Content-Length", str(len(body))), ("ETag", etag)]
    return Answer(200, [*headers, ("Cache-Control", "public, max-age=1")], [body], etag=etag)
