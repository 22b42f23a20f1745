"""The web page. Its files are in static/, as they are served."""

from pathlib import Path

from flask import Response, send_from_directory

from ct2serve.api.protocol import Protocol, open_route, plain_error

FOLDER = Path(__file__).parent / "static"
# Stated, because the system's table may be wrong, and a browser then refuses the script.
TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'"
)

routes = Protocol("page", plain_error)


@routes.get("/")
@routes.get("/static/<name>")
@open_route
def show(name: str = "index.html") -> Response:
    response = send_from_directory(FOLDER, name, mimetype=TYPES.get(Path(name).suffix))
    response.headers["Content-Security-Policy"] = POLICY
    return response
