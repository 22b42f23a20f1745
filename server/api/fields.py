"""Options that arrive as flat fields: a form, a query string or KServe's parameters."""

from collections.abc import Collection, Mapping
from typing import Any

from ct2serve.config.validation import Parsed, parse_request
from ct2serve.errors import suggest

MAX_NAMED_UNKNOWN = 5


def parse_own(shape: type[Parsed], fields: Mapping[str, Any], **fixed: Any) -> Parsed:
    """Checks the fields that `shape` has. `fixed` replaces the caller's."""
    own = {name: value for name, value in fields.items() if name in shape.model_fields}
    return parse_request(shape, own | fixed)


def warn_of_unknown(fields: Mapping[str, Any], known: Collection[str]) -> list[str]:
    """Clients send fields meant for other servers, so those are tolerated, but not in silence."""
    unknown = [name[:100] for name in fields if name not in known]
    warnings = [
        f"The unknown field {name!r} was ignored; {suggest(name, known)}"
        for name in unknown[:MAX_NAMED_UNKNOWN]
    ]
    if len(unknown) > MAX_NAMED_UNKNOWN:
        warnings.append(f"{len(unknown) - MAX_NAMED_UNKNOWN} more unknown fields were ignored.")
    return warnings
