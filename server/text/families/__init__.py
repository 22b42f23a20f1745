"""Model families, by the name that a folder's manifest gives."""

from ct2serve.text.families.base import Family
from ct2serve.text.families.t5 import T5, Madlad

FAMILIES: dict[str, type[Family]] = {
    "plain": Family,
    "t5": T5,
    "madlad": Madlad,
}
