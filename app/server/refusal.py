"""The errors that the server answers by itself, as RFC 9457 problem documents."""

import json
from http import HTTPStatus

_STATUS_BY_CODE = {
    "bad_request": HTTPStatus.BAD_REQUEST,
    "request_timeout": HTTPStatus.REQUEST_TIMEOUT,
    "body_too_large": HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    "uri_too_long": HTTPStatus.REQUEST_URI_TOO_LONG,
    "expectation_failed": HTTPStatus.EXPECTATION_FAILED,
    "headers_too_large": HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE,
    "internal_error": HTTPStatus.INTERNAL_SERVER_ERROR,
    "not_implemented": HTTPStatus.NOT_IMPLEMENTED,
}
_MAX_FIELD_CHARS = 100


class Refusal(Exception):
    """A request that ends its connection. `field` names the header at fault, or "body"."""

    def __init__(self, code: str, detail: str, field: str | None = None) -> None:
        super().__init__(detail)
        self.code = code
        self.detail = detail
        self.field = field

    def render(self, date_line: bytes, *, with_body: bool = True) -> bytes:
        """Return the whole response."""
        status = _STATUS_BY_CODE[self.code]
        problem = {
            "type": "about:blank",
            "title": status.phrase,
            "status": status.value,
            "detail": self.detail,
            "code": self.code,
        }
        if self.field:
            problem["field"] = self.field[:_MAX_FIELD_CHARS]
        body = json.dumps(problem).encode()
        head = (
            f"HTTP/1.1 {status.value} {status.phrase}\r\n"
            "Content-Type: application/problem+json\r\n"
            f"Content-Length: {len(body)}\r\n"
            "x-circuit-state: closed\r\n"
            "Connection: close\r\n"
        )
        return head.encode() + date_line + b"\r\n" + (body if with_body else b"")
