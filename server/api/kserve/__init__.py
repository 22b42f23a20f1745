"""The KServe v2 protocol over HTTP, with Triton's extensions."""

from ct2serve.api.kserve.endpoints import routes

__all__ = ["routes"]
