"""Serve the script that a shop's pages buy through."""

from flask import Blueprint, Response, send_file

pages = Blueprint("browser_client", __name__)


@pages.get("/v1/client.js")
def script() -> Response:
    response = send_file(f"{pages.root_path}/client.js", "text/javascript", max_age=300)
    response.headers["Access-Control-Allow-Origin"] = "*"  # so that a page can pin it with `integrity`
    return response
