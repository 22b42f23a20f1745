"""Model families, by the name that a folder's manifest gives. Another is one file and one line."""

import pkgutil

from ct2serve.errors import ConfigError
from ct2serve.text.model.families.base import Family

FAMILIES = {
    "plain": "base:Family",
    "t5": "t5:T5",
    "madlad": "madlad:Madlad",
    "marian": "marian:Marian",
    "m2m100": "m2m100:M2M100",
    "nllb": "m2m100:M2M100",
}


def find_family(name: str) -> type[Family]:
    if name not in FAMILIES:
        raise ConfigError(f"The model family '{name}' needs a newer ct2serve.")
    family: type[Family] = pkgutil.resolve_name(f"{__name__}.{FAMILIES[name]}")
    return family
