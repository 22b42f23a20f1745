"""One thin blueprint per protocol. Another protocol is one file and one line here."""

import pkgutil

from ct2serve.api.protocol import Protocol

# Where two have the same route, the earlier one answers.
_MODULES = [
    "native",
    "opennmt",
    "operations",
    "files",
    "libretranslate",
    "openai",
    "kserve",
    "sagemaker",
    "openapi",
    "page",
]
PROTOCOLS: list[Protocol] = [pkgutil.resolve_name(f"{__name__}.{name}:routes") for name in _MODULES]
