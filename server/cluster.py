"""The released name of the builder for Ray Serve, whose code is in transport/ray.

Importing this module does not import Ray, which reads its settings when it is first imported.
"""

from collections.abc import Mapping
from typing import Any

from ct2serve.config.files import find_config
from ct2serve.workflows.loading import read_config

__all__ = ["application"]


def application(arguments: Mapping[str, str]) -> Any:
    """For the `import_path` of a Serve file or a RayService. Its one argument is `config`."""
    config = read_config(find_config(arguments.get("config")))
    from ct2serve.transport.ray.deployment import bind

    return bind(config)
