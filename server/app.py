"""The Flask application around one Service."""

from flask import Flask
from flask.json.provider import DefaultJSONProvider
from pydantic_core import to_json

from ct2serve.api import PROTOCOLS, opennmt
from ct2serve.api.gate import Gate
from ct2serve.hosting.weights import use_one_heap
from ct2serve.service import Service


class _Json(DefaultJSONProvider):
    def dumps(self, obj: object, **kwargs: object) -> str:
        # A score can be minus infinity, which JSON cannot hold.
        return to_json(obj, inf_nan_mode="null").decode()


def create_app(service: Service) -> Flask:
    use_one_heap()
    app = Flask("ct2serve", static_folder=None)
    app.json = _Json(app)
    app.url_map.merge_slashes = False
    app.extensions["ct2serve"] = service
    Gate(app)
    for protocol in PROTOCOLS:
        root = service.config.server.url_root if protocol is opennmt.routes else None
        app.register_blueprint(protocol, url_prefix=root)
    return app
