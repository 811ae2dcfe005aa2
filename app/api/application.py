"""The Flask application. It calls API views straight from the URL map, without building a request context."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from flask import Blueprint, Flask, Response
from werkzeug.exceptions import HTTPException

from app.api.answer import Answer, Headers
from app.api.auth import Auth, Environ
from app.api.call import MAX_BODY_BYTES, Call
from app.api.endpoint import ANSWER_KEY, Api, Endpoint, as_response
from app.api.gate import Gate
from app.api.problems import failure, problem
from app.bootstrap import Backend
from app.domain.errors import SurgegateError


class Application(Flask):
    def __init__(self, backend: Backend, blueprints: Iterable[Blueprint]) -> None:
        super().__init__("surgegate", static_folder=None)
        self.backend = backend
        self.auth = Auth(backend.settings, backend.clock)
        self.endpoints: dict[str, Endpoint] = {}
        self.config["MAX_CONTENT_LENGTH"] = MAX_BODY_BYTES
        self.extensions["surgegate"] = lambda environ: Call(environ, backend, self.auth)
        self.url_map.merge_slashes = False
        for blueprint in blueprints:
            self.register_blueprint(blueprint)
            self.endpoints |= blueprint.endpoints if isinstance(blueprint, Api) else {}
        self.register_error_handler(HTTPException, _http_problem)
        self.register_error_handler(SurgegateError, lambda error: as_response(failure(error)))
        self._urls = self.url_map.bind("")
        self._route = lru_cache(maxsize=4096)(self._match)
        self.gate = Gate(backend, self.auth, self.dispatch)

    def __call__(self, environ: Any, start_response: Any) -> Iterable[bytes]:
        return self.gate.serve(environ, start_response)

    def dispatch(self, environ: Environ) -> Answer:
        try:
            endpoint, arguments = self._route(environ["REQUEST_METHOD"], environ["PATH_INFO"])
        except (HTTPException, KeyError):
            return self.dispatch_in_context(environ)
        return endpoint.answer(Call(environ, self.backend, self.auth), arguments)

    def dispatch_in_context(self, environ: Environ) -> Answer:
        """Flask's own way, with its hooks: for pages, for what matches no route, and for traced requests."""
        head: list[Any] = []

        def start_response(status: str, headers: Headers, exc_info: object = None) -> Any:
            head[:] = int(status[:3]), list(headers)

        body: Any = self.wsgi_app(environ, start_response)
        own: Answer | None = environ.get(ANSWER_KEY)
        if own and isinstance(own.body, list):
            body.close()
            return own
        return Answer(head[0], head[1], body)

    def close(self) -> None:
        self.backend.close()

    def _match(self, method: str, path: str) -> tuple[Endpoint, dict[str, Any]]:
        if method == "OPTIONS":  # Flask answers that itself
            raise KeyError(method)
        name, arguments = self._urls.match(path, method)
        return self.endpoints[name], dict(arguments)


def _http_problem(error: HTTPException) -> Response:
    allowed = [header for header in error.get_headers() if header[0] == "Allow"]
    code = "internal_error" if error.code == 500 else error.name.lower().replace(" ", "_")
    return as_response(problem(error.code or 500, code, error.description or "", headers=allowed))
